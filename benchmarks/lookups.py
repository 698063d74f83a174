"""`dtype` and `translate` beside a Python function that does one dict look-up, and the cost of the import."""

import subprocess
import sys
import timeit

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import torch
from timing import print_table, verdict

import dtypes as dt

CALLS, ROUNDS = 20_000, 15
SPECS = {
    "name": "bfloat16",
    "alias": "CUDA_R_16BF",
    "Type": dt.bfloat16,
    "NumPy dtype": np.dtype(ml_dtypes.bfloat16),
    "NumPy scalar type": np.float32,
    "torch dtype": torch.bfloat16,
    "JAX scalar type": jnp.bfloat16,
    "enum member": dt.systems.tosa_1.BF16,
}
CASES = [
    *(("dtype(spec)", kind, spec) for kind, spec in SPECS.items()),
    ("dtype(spec, 'cuda')", "number", 14),
    *(("translate(spec, to='cnnl')", kind, spec) for kind, spec in SPECS.items()),
    ("translate(spec, to='numpy')", "Type", dt.bfloat16),
    ("translate(spec, to='torch')", "name", "CUDA_R_16F"),
    ("translate(spec, source='tosa_0', to='tosa_1')", "number", 4),
]
TABLE = {"bfloat16": dt.bfloat16}
TIMED_IMPORT = (
    "import numpy, ml_dtypes, time; t = time.perf_counter(); import dtypes; print(time.perf_counter() - t)"
)


def look_up(name: str) -> object:
    return TABLE[name]


def row(call: str, kind: str, spec: object) -> list[object]:
    # Statements, since a wrapper around each call would add the same time to both and flatter the ratio.
    names = {"dtype": dt.dtype, "translate": dt.translate, "look_up": look_up, "spec": spec}
    timers = [timeit.Timer(statement, globals=names) for statement in (call, "look_up('bfloat16')")]
    rounds = [[timer.timeit(CALLS) / CALLS * 1e9 for timer in timers] for _ in range(ROUNDS)]
    ours, baseline = map(min, zip(*rounds, strict=True))
    return [f"`{call}`", kind, ours, baseline, verdict(ours / baseline, at_most=2)]


def import_milliseconds() -> float:
    return 1e3 * min(float(subprocess.check_output([sys.executable, "-c", TIMED_IMPORT])) for _ in range(7))


if __name__ == "__main__":
    header = ["call", "spec", "dtypes", "dict look-up", "time ratio"]
    print_table("Look-ups, ns a call", header, (row(*case) for case in CASES))
    taken = import_milliseconds()
    rows = [[taken, verdict(taken / 15, at_most=1)]]
    print_table("`import dtypes` after NumPy and ml_dtypes", ["ms", "share of 15 ms"], rows)
