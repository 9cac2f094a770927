"""Files that are written whole or not at all, and the versioned container of saved things."""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from equipoise.core.errors import InputError, MissingExtra

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2
MAX_FILE_BYTES = 8_000_000_000
PathLike = str | os.PathLike[str]

_INDEX = "equipoise.json"


class Archive(NamedTuple):
    """What a saved file holds: the kind of thing, its JSON data, and its numeric arrays."""

    kind: str
    record: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{path!r} is not the name of a file")
    return Path(os.path.expanduser(path))


def writable_path(path: PathLike) -> Path:
    """The path, if a file can be made there. Call this before work whose result goes into it."""
    given = as_path(path)
    target = Path(os.path.realpath(given))
    if os.path.isdir(target):
        raise InputError(f"cannot write {path}: it is a folder")
    if is_stream(given):
        return given
    if not os.path.isdir(target.parent):
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK) or (
        os.path.exists(target) and not os.access(target, os.W_OK)
    ):
        raise InputError(f"cannot write {path}: permission denied")
    return given


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only if the block ends well."""
    given = writable_path(path)
    target = Path(os.path.realpath(given))
    draft = target.with_name(f".equipoise-{secrets.token_hex(8)}.part")
    try:
        if is_stream(given):
            with given.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if os.path.exists(draft):
            draft.unlink()


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Check that `path` is a file within the size limit; bad input in the block names it."""
    try:
        file = as_path(path)
        check_bytes(file.stat().st_size)
        yield file
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: the text is not in the UTF-8 encoding; save it as UTF-8 "
            f"(in Excel, as 'CSV UTF-8' or .xlsx)"
        ) from error


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Report whatever a decoder raises on a damaged file as bad input."""
    try:
        yield
    except (InputError, MissingExtra, MemoryError, IsADirectoryError, PermissionError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"the file is damaged, cut short or not {what} ({cause})") from error


def check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"the file holds {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")


def write_archive(
    path: PathLike, archive: Archive, summary: Mapping[str, Any] | None = None
) -> None:
    """Write a zip of JSON and `.npy` arrays, or one JSON document where `path` ends in `.json`.

    `summary` heads the JSON for other programs to read; loading ignores it.
    """
    import numpy as np

    index: dict[str, Any] = {"format": "equipoise", "version": FORMAT_VERSION, "kind": archive.kind}
    # A zip has checksums of its own, but none of its list of members.
    index |= {"checksum": _checksum(archive)} if is_json(path) else {"members": [*archive.arrays]}
    index = {**index, **(summary or {}), "record": archive.record}
    with atomic_write(path) as file:
        if is_json(path):
            index["arrays"] = {
                name: {"dtype": array.dtype.name, "shape": array.shape, "data": _listed(array)}
                for name, array in archive.arrays.items()
            }
            file.write(_json_bytes(index))
            return
        # A bare ZipInfo carries a fixed date, so the same thing always gives the same bytes.
        with zipfile.ZipFile(file, "w") as bundle:
            bundle.writestr(zipfile.ZipInfo(_INDEX), _json_bytes(index), zipfile.ZIP_DEFLATED, 1)
            for name, array in archive.arrays.items():
                with bundle.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def read_archive(path: PathLike) -> Archive:
    """Read what `write_archive` wrote. No code in the file is run."""
    import numpy as np

    with reading(path) as file, decoding("one that Equipoise saved"):
        if is_json(path):
            index = _checked_index(json.loads(file.read_bytes()))
            arrays = {
                name: np.array(array["data"], array["dtype"]).reshape(array["shape"])
                for name, array in index["arrays"].items()
            }
        else:
            with zipfile.ZipFile(file) as bundle:
                check_bytes(sum(member.file_size for member in bundle.infolist()))
                index = _checked_index(json.loads(bundle.read(_INDEX)))
                found = [name[:-4] for name in bundle.namelist() if name.endswith(".npy")]
                names = index.get("members", found)
                arrays = {name: _read_array(bundle, f"{name}.npy") for name in names}
        if any(array.dtype.kind not in "fiub" for array in arrays.values()):
            raise ValueError("an array holds something other than numbers")
        archive = Archive(index["kind"], index["record"], arrays)
        if "checksum" in index and index["checksum"] != _checksum(archive):
            raise InputError(
                "the file is damaged: its content does not match its checksum "
                "(if you edited it on purpose, delete the key checksum)"
            )
        return archive


def is_archive(path: PathLike) -> bool:
    """Whether a file is a zip with the index that `write_archive` gives it."""
    try:
        with zipfile.ZipFile(path) as bundle:
            return _INDEX in bundle.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def is_json(path: PathLike) -> bool:
    return as_path(path).suffix.lower() == ".json"


def is_stream(path: PathLike) -> bool:
    """A pipe or a device, which must be written through and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _json_bytes(index: Mapping[str, Any]) -> bytes:
    """JSON with one line per top-level key, so that its head is easy to read."""
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, default=_plain)}" for key, value in index.items()
    )
    return ("{\n " + ",\n ".join(lines) + "\n}\n").encode()


def _checksum(archive: Archive) -> str:
    """Of the content and not of its text, so that a program may lay the JSON out anew."""
    import numpy as np

    text = json.dumps([archive.kind, archive.record], default=_plain)
    record = json.loads(text, parse_int=float, parse_float=lambda number: float(number) + 0.0)
    total = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name, array in sorted(archive.arrays.items()):
        total.update(f"{name} {array.dtype.name} {array.shape}".encode())
        # One pattern of bits for each number: NaN has many, and 0 has two.
        total.update(np.where(array == array, array + 0.0, np.nan).astype("<f8").tobytes())
    return total.hexdigest()


def _listed(array: np.ndarray) -> list[Any]:
    """JSON has no infinity, so it goes as text, which NumPy reads back."""
    values = array.ravel().tolist()
    if abs(array).max(initial=0) < math.inf:
        return list(values)
    return [value if math.isfinite(value) else str(value) for value in values]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"cannot save {value!r}: only numbers, text, lists and mappings are kept")


def _checked_index(index: dict[str, Any]) -> dict[str, Any]:
    if index["format"] != "equipoise":
        raise ValueError(f"its format is {index['format']!r}")
    if index["version"] > FORMAT_VERSION:
        raise InputError(
            f"the file has format version {index['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade Equipoise"
        )
    return index


def _read_array(bundle: zipfile.ZipFile, name: str) -> np.ndarray:
    import numpy as np

    # Reading the member to its end checks its CRC before NumPy trusts the shape in its header.
    return np.load(io.BytesIO(bundle.read(name)), allow_pickle=False)
