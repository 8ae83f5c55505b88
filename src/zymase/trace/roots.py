"""The places outside its arguments from which a function reads: globals, closure cells and attributes.

Each is read again on every call, so that a change is never missed.
"""

from __future__ import annotations

from typing import Any

from zymase.trace.journal import UNBOUND


class Root:
    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __hash__(self) -> int:
        return hash((id(self.owner), self.name))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.owner is self.owner and other.name == self.name

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Global(Root):
    def get(self) -> Any:
        return self.owner.get(self.name, UNBOUND)

    def set(self, value: Any) -> None:
        self.owner[self.name] = value


class Enclosed(Root):
    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value


class Attribute(Root):
    def get(self) -> Any:
        return getattr(self.owner, self.name, UNBOUND)

    def set(self, value: Any) -> None:
        setattr(self.owner, self.name, value)
