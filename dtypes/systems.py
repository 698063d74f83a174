"""One enum for each system, such as `systems.cuda` and `systems.tosa_1`, built on first use."""

import enum
from typing import Any, NamedTuple

from dtypes._code_table import SYSTEMS, code_for
from dtypes._fast.lookup import dtype

NAMES = tuple(SYSTEMS)


class Member(enum.Enum):
    """The base of every system's enum."""

    @property
    def system(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name}: {self.value!r}>"


class _Numbered(Member, enum.IntEnum):
    pass


class _Named(Member, enum.StrEnum):
    pass


class DLDataType(NamedTuple):
    """DLPack's description of an element."""

    code: int
    bits: int
    lanes: int


class Reference(NamedTuple):
    """A type's entry in one system. `number` is None where the system has none, or none is verified."""

    name: str
    number: int | None
    one_way: bool

    def __str__(self) -> str:
        number = "" if self.number is None else f" = {self.number}"
        return f"{self.name}{number}{' (one-way)' if self.one_way else ''}"


def cross_reference(spec: object) -> dict[str, Reference]:
    """A type's name and number in every system that has it. It imports no framework."""
    name = dtype(spec).name
    codes = {system: code_for(name, system) for system in SYSTEMS}
    return {
        system: Reference(code.name, code.number, code.meaning != name)
        for system, code in codes.items()
        if code is not None
    }


def source(system: str) -> str:
    """Where a system's table comes from, with the version."""
    return SYSTEMS[system].source


def __getattr__(name: str) -> Any:
    if name not in SYSTEMS:
        raise AttributeError(f"There is no system {name!r}. The systems are {', '.join(SYSTEMS)}.")
    system = SYSTEMS[name]
    base: Any = _Numbered if system.is_numbered else _Named
    values = {
        code.name: code.number if system.is_numbered else code.name
        for code in system.codes
        if code.is_enumerator
    }
    built = base(name, {key: value for key, value in values.items() if value is not None}, module=__name__)
    # Threads that race here must all get the same class.
    return globals().setdefault(name, built)


def __dir__() -> list[str]:
    return sorted({*globals(), *SYSTEMS})
