"""Which column of a table means what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from equipoise.core.limits import check_size
from equipoise.tables.sheet import Faults, loose, quoted

EXACT_LABELS = "exact_labels"

_SINGLE = "state", "to_state", "initial", "probability", "concept", EXACT_LABELS
_FAMILIES = "a", "u", "phi", "reward_noise", "terminal"
_UNIT = re.compile(r"(?<=\S)\s*(?:\([^()]*\)|\[[^][]*\]|(?:[\s_]in)?[\s_]*%)\s*\Z")
_WEIGHTS = r"(prob|probability|probabilities|weights?|shares?|chances?|dist|distribution|pct)"
_INITIAL = re.compile(rf"init(ial)?(_state)?(_?{_WEIGHTS})?|start(ing)?_?{_WEIGHTS}")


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


def in_percent(name: str) -> bool:
    return bool((unit := _UNIT.search(name)) and re.search("(?i)%|percent", unit[0]))


def matches(names: Iterable[str], labels: Sequence[str]) -> list[int]:
    """The label that each name from a header stands for, or -1; no two share one."""
    names = list(names)
    exact = {label: place for place, label in enumerate(labels)}
    owners = [exact.get(name, -1) for name in names]
    for of_name, of_label in (loose, loose), (_bare, loose), (loose, _bare):
        spare: dict[str, list[int]] = {}
        for place in set(range(len(labels))) - set(owners) if -1 in owners else ():
            spare.setdefault(of_label(labels[place]), []).append(place)
        for i, name in enumerate(names):
            if owners[i] < 0 and len(spare.get(of_name(name), ())) == 1:
                owners[i] = spare.pop(of_name(name))[0]
    return owners


def _bare(name: str) -> str:
    """A column's loose name without a unit or note in brackets."""
    return loose(_UNIT.sub("", name))


def layout_of(header: Sequence[str], *also: str) -> Layout:
    """Read a header in any case and order; columns of other names are ignored."""
    # `a row` is an action column only in a header that parts all its words so.
    joint = "_" if any(re.match(r"(?i)\s*a\s*_", cell) for cell in header) else r"[_\s-]"
    prefixes = rf"(?:a|u|phi)(?=\s*{joint})|reward[_\s-]noise|terminal"
    member = re.compile(rf"(?is)({prefixes})\s*[_\s-]\s*(.+)")
    plainly_named = set(map(loose, header))
    layout = Layout({}, {prefix: {} for prefix in _FAMILIES})
    faults = Faults()
    for place, cell in enumerate(header):
        single = "initial" if _INITIAL.fullmatch(_bare(cell)) else _bare(cell)
        if single in (*_SINGLE, *also) and (single == loose(cell) or single not in plainly_named):
            group, name = layout.single, single
        elif (found := member.fullmatch(cell.strip())) and loose(found[1]) in _FAMILIES:
            group, name = layout.family[loose(found[1])], found[2]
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
