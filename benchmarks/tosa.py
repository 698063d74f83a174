"""`rand_tensor` beside the bare `uniform` draw that it narrows: time, and peak memory."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from timing import best_times, print_table, verdict

import dtypes as dt

TYPES = ("BF16", "FP8E4M3", "FP8E5M2", "FP16", "FP32")
RNG = dt.tosa.RandomGenerator(0, dict.fromkeys(TYPES, (-2, 2)))


def times() -> Iterator[list[object]]:
    for power in (8, 12, 16, 20, 24):
        count = 2**power
        calls = {name: partial(RNG.rand_tensor, [count], name) for name in TYPES}
        best = best_times({"uniform": partial(RNG.uniform, -2, 2, [count]), **calls})
        ratios = (verdict(best[name] / best["uniform"], at_most=1.3) for name in TYPES)
        yield [f"2^{power}", best["uniform"] / count * 1e9, *ratios]


def peak_over_result(call: Callable[[], np.ndarray]) -> str:
    tracemalloc.start()
    size = call().nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return verdict(peak / size, at_most=1.1)


if __name__ == "__main__":
    print_table(
        "`rand_tensor`, time over that of `uniform`", ["values", "`uniform`, ns each", *TYPES], times()
    )
    rows = (
        [f"2^{power}", *(peak_over_result(partial(RNG.rand_tensor, [2**power], name)) for name in TYPES)]
        for power in (20, 24)
    )
    print_table("`rand_tensor`, peak memory over the size of its result", ["values", *TYPES], rows)
