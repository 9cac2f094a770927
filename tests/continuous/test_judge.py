import pytest

import equipoise as eq


def test_a_time_limit_ends_with_a_feasible_candidate(network):
    with pytest.raises(eq.NotCertified) as caught:
        eq.solve(network, eq.Nash(), time_limit=1e-3)
    assert caught.value.solution.stopped == "time limit"
    assert caught.value.solution.certificate.violation <= 1e-12
