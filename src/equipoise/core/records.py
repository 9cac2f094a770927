"""Concepts and figures as JSON data, and back."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from equipoise.core import concepts, objectives

Record = dict[str, Any]


def encode_concept(value: Any) -> Any:
    """A concept, objective or limit as an object with its class under `type`, and its fields."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__} | {
            name: encode_concept(field) for name, field in fields.items()
        }
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(map(encode_concept, value)) if isinstance(value, tuple) else value


def decode_concept(value: Any) -> Any:
    if isinstance(value, dict):
        fields = {name: decode_concept(field) for name, field in value.items() if name != "type"}
        return _plain_data()[value["type"]](**fields)
    return tuple(map(decode_concept, value)) if isinstance(value, list) else value


@cache
def _plain_data() -> dict[str, type]:
    """A file names one of these classes and can name nothing else."""
    return {
        member.__name__: member
        for member in (*concepts.known().values(), *vars(objectives).values())
        if isinstance(member, type)
        and issubclass(member, concepts.Concept | objectives.Objective | objectives.Limit)
    }


def plain(value: Any) -> Any:
    """The same data in strict JSON's terms: lists for arrays, and None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
