"""The test generator's constants, and the name of a value in any class of them."""

import enum
from numbers import Integral

MAX_RESIZE_DIMENSION = 16384
DG_DOT_PRODUCT_OPTIONAL_INFO = ("acc_type", "kernel", "axis")


class ComplianceMode(enum.IntEnum):
    """How a result is compared with the reference."""

    EXACT = 0
    DOT_PRODUCT = 1
    ULP = 2
    FP_SPECIAL = 3
    REDUCE_PRODUCT = 4


class DataGenType(enum.IntEnum):
    """How a test's input is made."""

    PSEUDO_RANDOM = 0
    DOT_PRODUCT = 1
    OP_BOUNDARY = 2
    OP_FULLSET = 3
    OP_SPECIAL = 4


def value_name(cls: object, value: object) -> str:
    """The name of an integer among the public constants of `cls`: the first by alphabet, if several."""
    if isinstance(cls, enum.EnumType) and isinstance(value, enum.Enum) and not isinstance(value, cls):
        raise ValueError(f"{value!r} is from {type(value).__name__}, not {cls.__name__}. Use its own .name.")
    number = _number(value)
    if number is None:
        raise TypeError(f"value={value!r} is not an integer.")
    numbers = {name: _number(getattr(cls, name, None)) for name in dir(cls) if not name.startswith("_")}
    for name in numbers:
        if numbers[name] == number:
            return name
    known = sorted({known for known in numbers.values() if known is not None})
    raise ValueError(f"{getattr(cls, '__name__', cls)} has no constant {number}. It has {known}.")


def _number(constant: object) -> int | None:
    """The integer that a plain constant or an enum's member stands for."""
    value = getattr(constant, "value", constant)
    return int(value) if isinstance(value, Integral) else None
