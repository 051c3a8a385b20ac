"""Turn typed state into plain containers and back, so that files name no class."""

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints


def to_plain(value: Any) -> Any:
    """Replace each dataclass, at any depth, by a dict of its fields."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return [to_plain(item) for item in value] if isinstance(value, list) else value


def from_plain(kind: Any, value: Any) -> Any:
    """Undo `to_plain` for a value of the type `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if origin is UnionType:  # Only `X | None` is in use.
        return from_plain(parts[0], value)
    if origin is list:
        return [from_plain(parts[0], item) for item in value]
    if origin is dict:
        return {key: from_plain(parts[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: from_plain(hints[name], value[name]) for name in value})
    return value
