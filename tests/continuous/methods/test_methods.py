import pytest

import equipoise as eq


@pytest.mark.parametrize(
    ("concept", "method", "message"),
    [
        (eq.Correlated(), None, "takes Nash"),
        (eq.Nash(), eq.DBCPI(), "must be one such as Riccati"),
        (eq.Nash(), eq.Riccati(), "needs quadratic"),
        (eq.Nash(), eq.Grid(nodes=10**6), "at most"),
    ],
)
def test_what_does_not_fit_is_refused(fish_war, concept, method, message):
    with pytest.raises(eq.InputError, match=message):
        eq.solve(fish_war, concept, method=method)
