"""Digests of Python objects by their content, so that no work of edited code is resumed."""

from __future__ import annotations

import dis
import hashlib
import importlib
import importlib.util
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PLAIN = type(None), bool, int, float, complex, str, bytes
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def digest(thing: object) -> str:
    """The same in every process for the same content.

    A function counts by its code and by the values that it refers to. Those of the user's own
    modules are followed in turn, which a pickle does not do. Files that it reads are not seen.
    """
    try:
        return _Walk().digest(thing)
    except RecursionError:  # what cannot be seen whole equals nothing
        return secrets.token_hex(32)


class _Walk:
    def __init__(self) -> None:
        # Each object is held beside its digest, so that its id cannot pass to another.
        self._seen: dict[int, tuple[object, str]] = {}

    def digest(self, thing: Any) -> str:
        if type(thing) in _PLAIN:
            return hashlib.sha256(ascii(thing).encode()).hexdigest()
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, "a cycle"
            total = hashlib.sha256(type(thing).__name__.encode())
            for part in self._parts(thing):
                total.update(self.digest(part).encode())
            self._seen[id(thing)] = thing, total.hexdigest()
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> Iterator[Any]:
        match thing:
            case np.ndarray() if type(thing) is np.ndarray and not thing.dtype.hasobject:
                yield from (str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).digest())
            case _ if type(thing) in (list, tuple):
                yield from thing
            case set() | frozenset():
                yield from sorted(map(self.digest, thing))
            case Mapping():
                yield from thing.items()
            case CodeType():
                yield from (thing.co_code, thing.co_consts, thing.co_names)
            case ModuleType():
                yield from (thing.__name__, vars(thing).get("__version__"))
            case FunctionType():
                yield from _function_parts(thing)
            case type():
                yield from _class_parts(thing)
            case property():
                yield thing.fget
            case cached_property():
                yield thing.func
            case _ if callable(thing) and hasattr(thing, "__wrapped__"):  # cached or compiled
                yield thing.__wrapped__
            case _:
                yield from _state(thing)


def _state(thing: Any) -> list[Any]:
    """What a copy would be made of; nothing for a handle, such as a lock or an open file."""
    with suppress(Exception):  # each kind of handle refuses in its own way
        reduced = thing.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return [getattr(thing, "__name__", None)]


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is still empty
            yield cell.cell_contents
    if _is_installed(function.__globals__.get("__name__", "")):
        yield function.__qualname__
        return
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    scopes = [function.__globals__]
    for code in codes:
        scopes += map(vars, _own_imports(code))
    # `figures.helper` reads a name in the scope of the module `figures`.
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            yield name, (value := scope[name])
            own = isinstance(value, ModuleType) and not _is_installed(value.__name__)
            if own and all(vars(value) is not other for other in scopes):
                scopes.append(vars(value))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _own_imports(code: CodeType) -> Iterator[ModuleType]:
    """The user's modules that this code imports when it runs."""
    for step in dis.get_instructions(code):
        with suppress(ImportError, ValueError):
            if step.opname == "IMPORT_NAME" and not _is_installed(step.argval):
                yield importlib.import_module(step.argval)


def _class_parts(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if not _is_installed(kind.__module__):
        yield kind.__bases__
        for name, member in sorted(vars(kind).items()):
            if callable(member) or not name.startswith(("__", "_abc_")):
                yield name, getattr(member, "__func__", member)


def _is_installed(module: str) -> bool:
    """Whether a module belongs to Python, to a library or to us, and not to the user."""
    top = module.partition(".")[0]
    if top in ("", "__main__", "__mp_main__"):
        return False
    if top in sys.modules:
        file = getattr(sys.modules[top], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(top), "origin", None)
    if file is None or file in ("built-in", "frozen"):
        return top in sys.stdlib_module_names
    return (
        top == "equipoise"
        or file.startswith(_STANDARD_LIBRARY)
        or not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    )
