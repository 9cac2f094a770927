import re
from pathlib import Path

import pytest

import equipoise as eq

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block that only includes a script of examples/ is left to that folder's own test.
EXAMPLE = re.compile(r"^```python\n(?!--8<--)(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), names)


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: equipoise\.(\S+)", (ROOT / "docs/reference.md").read_text(), re.M)
    public = {*eq.__all__, *(f"games.{name}" for name in eq.games.__all__)} - {"games"}
    assert {"solve", "games.hunt"} <= public
    assert public - set(listed) == set()
