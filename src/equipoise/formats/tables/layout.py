"""Which column of a table means what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from equipoise.formats.tables.sheet import Faults, loose, quoted
from equipoise.games.finite.tables import check_size

_SINGLE = "state", "to_state", "initial", "probability", "concept"
_FAMILIES = "a", "u", "phi", "reward_noise"


@dataclass(frozen=True)
class Layout:
    """The places of the columns: `single["state"]`, or `family["u"]["row"]` for `u_row`."""

    single: dict[str, int]
    family: dict[str, dict[str, int]]

    @property
    def players(self) -> list[str]:
        return list(self.family["a"])

    @property
    def used(self) -> list[int]:
        members = (place for own in self.family.values() for place in own.values())
        return sorted([*self.single.values(), *members])

    def by_player(self, prefix: str, faults: Faults) -> list[int]:
        """The columns of one family in the players' order, matched by name."""
        names = list(self.family[prefix])
        owners = matches(names, self.players)
        for name in faults.first_few(n for n, i in zip(names, owners, strict=True) if i < 0):
            faults.add(f"the header has {prefix}_{name}, but no a_{name} for that player's action")
        for player in faults.first_few(p for i, p in enumerate(self.players) if i not in owners):
            faults.add(f"the header has a_{player}, but no {prefix}_{player}")
        return [self.family[prefix][name] for _, name in sorted(zip(owners, names, strict=True))]


def matches(names: Iterable[str], labels: Sequence[str]) -> list[int]:
    """The label that each name from a header stands for, or -1; no two share one."""
    names = list(names)
    exact = {label: place for place, label in enumerate(labels)}
    spare: dict[str, list[int]] = {}
    for label in exact.keys() - names:
        spare.setdefault(loose(label), []).append(exact[label])

    def alike(name: str) -> int:
        return spare.pop(loose(name))[0] if len(spare.get(loose(name), ())) == 1 else -1

    return [exact[name] if name in exact else alike(name) for name in names]


def layout_of(header: Sequence[str]) -> Layout:
    """Read a header in any case and order; columns of other names are ignored."""
    # `a row` is an action column only in a header that parts all its words so.
    joint = "_" if any(re.match(r"(?i)\s*a\s*_", cell) for cell in header) else r"[_\s-]"
    member = re.compile(rf"({'|'.join(_FAMILIES)})\s*{joint}\s*(.+)", re.IGNORECASE | re.DOTALL)
    layout = Layout({}, {prefix: {} for prefix in _FAMILIES})
    faults = Faults()
    for place, cell in enumerate(header):
        if loose(cell) in _SINGLE:
            group, name = layout.single, loose(cell)
        elif (found := member.fullmatch(cell.strip())) and found[1].lower() in _FAMILIES:
            group, name = layout.family[found[1].lower()], found[2]
        else:
            continue
        if group.setdefault(name, place) != place:
            faults.add(f"the header has the column {quoted(cell.strip())} twice")
    if "state" not in layout.single:
        faults.add("the header has no column named state")
    if not layout.players:
        faults.add("the header has no column named a_<player>, for a player's action")
    faults.raise_any()
    check_size(1, len(layout.players))
    return layout
