import json
from typing import NamedTuple

import pytest

from equipoise.cli import main

PENNIES = """\
state,a_row,a_column,u_row,u_column,to_state
delta,,,0.95,0.95,
play,top,left,1,-1,play
play,top,right,0,0,
play,bottom,left,0,0,
play,bottom,right,3,-3,play
"""


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder that holds `ends.csv`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)  # restores sys.path, to which FILE.py:NAME adds
    (tmp_path / "ends.csv").write_text(PENNIES)

    def command(line, *more):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *more])
        return Ran(ended.value.code, *capsys.readouterr())

    return command
