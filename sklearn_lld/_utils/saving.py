"""Saved estimators that open in every later release."""

from importlib import import_module
from typing import Any

FORMAT_VERSION = 3
_PACKAGE, _STAMP = "sklearn_lld", "_format_version"


def new_estimator(name: str) -> Any:
    """Make an empty estimator from its public name. Saved files call this."""
    cls = getattr(import_module(_PACKAGE), name, None)
    if cls is None:
        raise ValueError(f"This release has no {name}; upgrade sklearn_lld to load it.")
    return cls.__new__(cls)


new_estimator.__module__ = _PACKAGE


class SavedModelMixin:
    """Stamps a pickle with its format version, and migrates older ones on loading."""

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        """Bring the attributes of `version`, fitted or not, to the next, in place."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Files name the class by its public name, so that its module is free to move.
        if not type(self).__module__.startswith(f"{_PACKAGE}."):  # A user's subclass.
            return super().__reduce_ex__(protocol)
        return new_estimator, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_STAMP: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop(_STAMP, 1)
        if saved > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format version {saved}, but "
                f"this release reads up to {FORMAT_VERSION}; upgrade sklearn_lld."
            )
        for version in range(saved, FORMAT_VERSION):
            self._migrate(state, version)
        vars(self).update(state)
