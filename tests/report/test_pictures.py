import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import equipoise as eq
from equipoise import report
from equipoise.core.verbs import assess

LABELS = ["<b>bold</b>", "<script>document.title='ran'</script>", r"$\notmath$"]


def uniform(game, concept=None):
    policy = 1 / np.diff(game.offsets)[game.row_states]
    return assess(game, game.by_state(policy), concept or eq.Correlated(), method="given")


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    game = eq.FiniteGame(
        rng.random((3, 2, 2, 1)),
        0.8 * rng.dirichlet(np.ones(3), (3, 2, 1)),
        [0.9, 0.5],
        states=LABELS,
        players=["_<i>", "=1+1"],
        actions=[["$a$", "猎"], [""]],
        name="</title><u>",
    )
    return uniform(game)


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_the_plot_shows_the_shares_against_the_requirement():
    solution = eq.solve(eq.games.fair_gamble(), eq.Correlated(eq.Frequency("table3", 0.6)))
    figure = solution.plot()
    requirement, shares, *_ = figure.axes
    assert titles(figure)[1:] == ["Visitation", "Policy", "Who could gain"]
    assert requirement.patches[0].get_width() == pytest.approx(0.6 - 0.103744, abs=1e-5)
    assert requirement.collections[0].get_segments()[0][0, 0] == 0.6
    assert [bar.get_width() for bar in shares.patches] == pytest.approx(solution.visitation)


def test_a_large_games_plot_includes_the_state_of_the_largest_gain():
    solution = uniform(eq.games.warehouse())
    figure = solution.plot()
    shown = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert len(shown) == 20
    assert solution.game.states[solution.certificate.state] in shown
    assert "NOT CERTIFIED" in figure.get_suptitle()


def test_a_one_shot_game():
    game = eq.FiniteGame.normal_form([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])
    bars = eq.solve(game, eq.Correlated(eq.Welfare())).plot().axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([0.5, 0.25, 0.25], abs=1e-6)


@pytest.mark.parametrize(
    "build",
    [eq.games.hunt, eq.games.fair_gamble, eq.games.warehouse, lambda: eq.games.grid_soccer(2, 3)],
)
def test_animations_move(build, tmp_path):
    eq.animate(uniform(build()), tmp_path / "play.gif", steps=5)
    with Image.open(tmp_path / "play.gif") as gif:
        stages = {
            frame.convert("RGB").crop((0, 70, 400, 330)).tobytes()
            for frame in ImageSequence.Iterator(gif)
        }
    assert len(stages) > 3


def test_continuous_pictures(tmp_path):
    solution = eq.solve(eq.games.duopoly(), eq.PotentialOptimum())
    assert not solution.closed_loop.holds  # once it is computed, the plot shows it
    figure = solution.plot()
    assert [title[:6] for title in titles(figure)] == ["States", "Action", "Policy", "Who co"]
    assert figure.axes[3].patches[0].get_width() == pytest.approx(1.611877, rel=1e-5)
    eq.animate(solution, tmp_path / "play.gif", steps=3)
    assert list(eq.to_frame(solution))[:2] == ["x_0", "x_1"]
    eq.save(solution, tmp_path / "s.eqp")
    assert "NOT a Nash equilibrium" in eq.load(tmp_path / "s.eqp")._repr_html_()


def test_the_learning_curve():
    learned = eq.learn(eq.as_pettingzoo(eq.games.hunt(discount=0.5)), steps=400, discount=0.5)
    line = learned.plot().axes[0].lines[0]
    assert line.get_ydata().tolist() == [record.value for record in learned.history]
    assert "LEARNED" in report.notebook_html(learned)


def test_a_notebook_gets_text_without_matplotlib(awkward, monkeypatch):
    assert "&lt;b&gt;bold" in awkward._repr_html_()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert awkward._repr_html_() is None
    with pytest.raises(ImportError, match="pip install"):
        awkward.plot()


@pytest.fixture(scope="module")
def page(awkward, tmp_path_factory):
    eq.write_report(awkward, path := tmp_path_factory.mktemp("page") / "report.html")
    return path


def test_the_page_is_self_contained_and_keeps_labels_as_text(page):
    html = page.read_text("utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', html))
    assert not re.search("<(b|i|u|script)>", html)
    assert "play can end" in html


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(page, tmp_path):
    # A page around the report measures it, since the report itself allows no script.
    (probe := tmp_path / "probe.html").write_text(
        f"""<pre id=seen></pre><iframe src="{page.as_uri()}" width=1000 onload="
        const page = this.contentDocument, root = page.documentElement;
        seen.textContent = ['title', page.title,
          'images', [...page.images].filter(image => image.naturalWidth > 500).length,
          'fits', root.scrollWidth <= root.clientWidth,
          'cell', page.querySelector('td').innerText].join(' ')"></iframe>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = ["chromium", *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert re.search('<pre id="seen">(.*?)</pre>', dom)[1] == (
        "title &lt;/title&gt;&lt;u&gt;: NOT CERTIFIED as a correlated equilibrium "
        "images 2 fits true cell &lt;b&gt;bold&lt;/b&gt;"
    )
