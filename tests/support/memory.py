"""Arrays in awkward layouts, and the memory that a call takes."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from checks import IS_SANITIZED, codes_of


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), 1)
    moved[...] = x
    return moved


def field_of_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


# Each makes a new, writeable array with the values of a matrix.
LAYOUTS = {
    "contiguous": np.copy,
    "transposed": lambda x: x.T.copy().T,
    "strided": lambda x: x.repeat(2, axis=1)[:, ::2],
    "padded rows": lambda x: np.concatenate([x, x[:, :3]], axis=1)[:, : x.shape[1]],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "big-endian": lambda x: codes_of(x).byteswap().view(x.dtype.newbyteorder()),
    "field of records": field_of_records,
}


def peak_growth(call):
    """How far the resident memory rises during a call, less the array that it returns."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    if sys.platform != "linux" or not os.access("/proc/self/clear_refs", os.W_OK):
        pytest.skip("needs Linux, to reset the peak of resident memory")
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    result = call()
    if IS_SANITIZED:
        pytest.skip("AddressSanitizer holds freed memory back")
    return peak() - before - (result.nbytes if result.base is None else 0)


SIDE = 6000  # Even one byte an element is twice the limit.
