"""Floors and casts a tensor to bfloat16 and FP8, and shows the error and the speed beside ml_dtypes."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import dtypes as dt


def milliseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=5)) * 1000


def compare(x: NDArray[np.float32]) -> None:
    print(f"{x.size:,} float32 values, {dt.get_num_threads()} threads\n")
    print(f"{'call':24}{'first value':>13}{'SNR, dB':>9}{'max error':>11}{'ms':>7}{'astype, ms':>12}")
    for to in (dt.bfloat16, dt.float8_e4m3fn, dt.float8_e5m2):
        for function in (dt.truncate, dt.cast):
            result = function(x, to)
            report = dt.error_report(x, result)
            row = f"{function.__name__:9}{to.name:15}{float(result.flat[0]):13.6g}"
            row += (
                f"{report.snr_db:9.1f}{report.max_error:11.2g}{milliseconds(partial(function, x, to)):7.2f}"
            )
            if function is dt.cast:  # ml_dtypes cannot truncate
                assert result.tobytes() == x.astype(result.dtype).tobytes()
                row += f"{milliseconds(partial(x.astype, result.dtype)):12.2f}"
            print(row)


if __name__ == "__main__":
    compare(np.random.default_rng(0).standard_normal((2048, 2048), np.float32))
