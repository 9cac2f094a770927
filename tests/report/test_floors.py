import numpy as np
import pytest

import equipoise as eq


def corridor(scene, discount=0.5, **options):
    """One player walks a cell a step and then leaves the floor; the other stays in its corner."""

    def step(column, moves):
        return [0, 0], min(column + 1, 3)

    return eq.games.from_rule(step, 0, [["go"]] * 2, discount, scene=scene, **options)


def cells(column):
    return [(0, np.int64(column)) if column < 3 else None, (1, 2)]


@pytest.mark.parametrize(
    ("options", "walker"),
    [
        ({}, [0.5, 0.25, 0.125]),
        ({"discount": 1, "horizon": 4}, [0.25] * 3),
        ({"discount": [0.5, 0.9]}, [0.5, 0.25, 0.125]),
    ],
    ids=["discounted", "horizon", "own discounts"],
)
def test_each_players_time_is_drawn_on_a_saved_floor(options, walker, tmp_path):
    game = corridor(eq.games.floor((2, 3), cells, hazards={(0, 1)}), **options)
    eq.save(eq.solve(game, eq.Nash()), tmp_path / "corridor.json")
    first, second = (
        axes for axes in eq.load(tmp_path / "corridor.json").plot().axes if axes.images
    )
    assert np.array(first.images[0].get_array()) == pytest.approx(np.array([walker, [0, 0, 0]]))
    assert np.array(second.images[0].get_array()) == pytest.approx(np.array([[0, 0, 0], [0, 0, 1]]))
    assert first.get_xlabel().endswith("0.25 on hazards")


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (eq.games.floor((2, 2), cells), r"positions have \(1, 2\), which is no cell"),
        (eq.games.floor((2, 3)), "for each of the 4 states, a list"),
        (eq.games.floor((2, 3), lambda column: (0, column)), "positions must be cells"),
        (
            eq.games.floor((2, 3), cells, hazards=[(0, 0.5)]),
            r"hazards have \(0, 0.5\), which is no",
        ),
        (eq.games.floor(3, cells), r"shape must be \(rows, columns\)"),
    ],
)
def test_a_floor_that_does_not_fit_is_refused_at_once(scene, cause):
    with pytest.raises(eq.InputError, match=cause):
        corridor(scene)


def test_a_scene_may_place_a_piece_between_cells_or_beside_the_floor(tmp_path):
    places = [[[0, 0.25]], [[0, 0.75]], [[0, -1]], [[0, 1]]]
    scene = {"kind": "grid", "shape": [1, 2], "positions": places, "hazards": [[0, 0.9]]}
    eq.save(eq.solve(corridor(scene), eq.Nash()), tmp_path / "corridor.eqp")
    (panel,) = (axes for axes in eq.load(tmp_path / "corridor.eqp").plot().axes if axes.images)
    assert np.array(panel.images[0].get_array()) == pytest.approx(np.array([[0.5, 0.375]]))
    assert panel.get_xlabel().endswith("0.375 on hazards")


def test_a_floor_for_other_states_is_not_drawn():
    solution = eq.solve(corridor(eq.games.floor((2, 3), [[(0, 0)]])), eq.Nash())
    with pytest.raises(eq.InputError, match="for each of the 4 states, a list"):
        solution.plot()
