"""Counts the instructions that the loops execute under qemu, as vectorisation fails silently.

`vectorised.py build/aarch64/python` fails if a case runs mostly on scalars.
"""

import os
import re
import subprocess
import sys
from collections import Counter

ELEMENTS = 2**14
CASES = [
    "dt.cast(f32, 'bfloat16')",
    "dt.cast(f32, 'float16')",
    "dt.cast(f32, 'float8_e4m3fn')",
    "dt.cast(f32, 'float8_e4m3fn', rounding='toward_zero')",
    "dt.cast(f32, 'float8_e4m3fn', rounding='stochastic')",
    "dt.cast(f64, 'float8_e4m3fn')",
    "dt.cast(f64, 'float32')",
    "dt.cast(bf16, 'float8_e4m3fn')",
    "dt.cast(bf16, 'float32')",
    "dt.cast(fp8, 'float32')",
    "dt.cast(f32, 'int8')",
    "dt.cast(i32, 'int8')",
    "dt.cast(i32, 'float32')",
    "dt.is_exact(f32, 'bfloat16')",
    "dt.encode(f32, 'float4_e2m1fn', packed=True)",
    "dt.quantize(f32, 'mxfp8_e4m3')",
    "dt.quantize(bf16, 'mxfp4')",
    "dt.quantize(f32, 'nvfp4')",
    "dt.quantize(f32, 'fp8_tensor')",
    "dt.dequantize(mxfp4)",
    "dt.error_report(f32, bf16)",
]
SCRIPT = f"""
import os, numpy as np, dtypes as dt
print(*(line.split()[0] for line in open("/proc/self/maps") if "loops_baseline" in line))
f64 = np.linspace(-9, 9, {ELEMENTS})
f32, bf16, fp8, i32 = (dt.cast(f64, to) for to in ("float32", "bfloat16", "float8_e4m3fn", "int32"))
mxfp4 = dt.quantize(f32, "mxfp4")
for case in {CASES}:
    os.write(2, f"CASE {{case}}\\n".encode())
    eval(case)
"""
VECTOR_REGISTER = re.compile(r"\bq\d+|\bv\d+\.\d+[bhsd]")


def run(python, **environment):
    fixed = {"OPENBLAS_NUM_THREADS": "1", "DTYPES_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    options = {"env": os.environ | fixed | environment, "capture_output": True, "text": True, "check": True}
    return subprocess.run([python, "-c", SCRIPT], **options)


def trace(python):
    """qemu's log of the loops' module. A first run shows where it gets loaded."""
    places = run(python).stdout
    first, *_, last = re.findall("[0-9a-f]+", places)
    result = run(python, QEMU_LOG="in_asm,exec,nochain", QEMU_DFILTER=f"0x{first}..0x{last}")
    assert result.stdout == places, "The module moved between the runs."
    return result.stderr.splitlines()


def count(log):
    """The log lists each block of code once, and then names its address whenever it runs."""
    blocks, totals, total = {}, {}, Counter()
    for line in log:
        if line.startswith("CASE "):
            total = totals[line[5:]] = Counter()
        elif line.startswith("IN:"):
            block = None
        elif line.startswith("0x"):
            if block is None:
                block = blocks[int(line.partition(":")[0], 16)] = Counter()
            block["vector" if VECTOR_REGISTER.search(line) else "scalar"] += 1
        elif line.startswith("Trace"):
            total.update(blocks[int(line.split("/")[1], 16)])
    return totals


def main(python):
    totals = count(trace(python))
    print(f"{'case':56} instructions an element, and the share on vectors")
    for case in CASES:
        total = totals[case].total()
        print(f"{case:56} {total / ELEMENTS:5.1f} {totals[case]['vector'] / total:5.0%}")
    # A scalar loop takes a load, a store and a branch for each element. Short vector loops take less.
    long = [case for case in CASES if totals[case].total() >= 3 * ELEMENTS]
    scalar = [case for case in long if totals[case]["vector"] < totals[case]["scalar"]]
    sys.exit(f"Mostly scalar: {scalar}" if scalar else 0)


if __name__ == "__main__":
    main(sys.argv[1])
