"""A conversion as a value, for adapters that run it later, in parts or inside a framework's operator."""

from typing import Any, NamedTuple

import numpy as np

from dtypes._fast.convert import OPERATIONS, convert
from dtypes._fast.library import Library, element_type
from dtypes._fast.numpy_arrays import NUMPY
from dtypes._types import Type


class Call(NamedTuple):
    """The arguments of `convert`, without the arrays."""

    operation: int
    to: Type
    rounding: str
    saturate: bool
    nan: float | None
    seed: Any
    offset: Any
    packed: bool
    source: Type | None
    length: Any

    def run(self, x: Any, out: Any = None) -> Any:
        """Converts x's memory, unseen by its framework."""
        return convert(
            self.operation, x, self.to, self.rounding, self.saturate, self.nan, self.seed, self.offset,
            out, self.packed, self.source, self.length, True,
        )  # fmt: skip

    @property
    def is_random(self) -> bool:
        return self.rounding == "stochastic"

    @property
    def keeps_values(self) -> bool:
        """Whether the result approximates x, so that a gradient can pass straight through."""
        return self.operation in (OPERATIONS["cast"], OPERATIONS["round"])

    def result(self, library: Library, type: Type, shape: tuple[int, ...]) -> tuple[Type, tuple[int, ...]]:
        """The result's type and shape, found by converting no rows. That checks the keywords too."""
        if self.operation == OPERATIONS["cast"] and not library.has(self.to):
            raise library.lacks(self.to)
        row = [int(size) for size in shape[-1:]] if self.packed else []
        nothing = self.run(np.zeros((0, *row) if shape or not self.packed else (), NUMPY.dtype_for(type)))
        result = element_type(nothing.dtype)
        if not library.has(result):
            raise library.lacks(result)
        return result, (*shape[:-1], nothing.shape[-1]) if self.packed else shape

    def require_seed(self, tracer: str) -> None:
        if self.is_random and self.seed is None:
            raise ValueError(
                f"seed=None could repeat the same random bits at each run under {tracer}. "
                "Pass a seed, such as the step number, as an argument of the function."
            )
