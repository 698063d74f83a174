"""Wrong types and shapes, for tests of what an operator must refuse."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np

from dtypes.tosa._members import DType, member_of, usable_types

_NARROW = (DType.INT4, DType.INT8, DType.INT16)
# By input type. The order is part of the stream.
_WRONG_FOR_PRODUCTS = {
    DType.INT8: (*_NARROW, DType.INT48, DType.FP32, DType.FP16),
    DType.INT16: (*_NARROW, DType.INT32, DType.FP32, DType.FP16),
    **dict.fromkeys((DType.FP32, DType.FP16, DType.BF16), (*_NARROW, DType.INT32, DType.INT48)),
}


def wrong_output_type(op: str, rng: np.random.Generator, input: object) -> DType:
    """A type that the operator named `op` does not give for this input type, by one `rng.choice`."""
    if not isinstance(op, str):
        raise TypeError(f"op={op!r} is not an operator's name, such as 'matmul'.")
    member = member_of(input)
    if op.strip().lower() not in ("matmul", "fully_connected"):
        return DType(_choose(rng, usable_types([member])))
    if member not in _WRONG_FOR_PRODUCTS:
        known = ", ".join(member.name for member in _WRONG_FOR_PRODUCTS)
        raise ValueError(f"{op} has no wrong output types for {member.name} input. Use one of {known}.")
    return DType(_choose(rng, _WRONG_FOR_PRODUCTS[member]))


def rank_mismatch_shape(rng: np.random.Generator, shape: Iterable[SupportsIndex]) -> list[int]:
    """A new shape of the same element count, with one to three more axes, by one `rng.choice`."""
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        raise TypeError(f"shape={shape!r} is not a sequence of integers.") from None
    return sizes + [1] * _choose(rng, (1, 2, 3))


def _choose(rng: np.random.Generator, pool: Iterable[int]) -> int:
    if not hasattr(rng, "choice"):
        raise TypeError(f"rng={rng!r} is not a random generator. Pass RandomGenerator(seed).")
    return int(rng.choice(list(pool)))
