"""From whatever names a type to the type."""

import ml_dtypes
import numpy as np

from dtypes._types import TYPES

cdef dict known = dict(TYPES)
for name, named in TYPES.items():
    scalar = getattr(ml_dtypes, name, None) or getattr(np, name, None)
    if scalar is not None:
        known[scalar] = known[np.dtype(scalar)] = known[np.dtype(scalar).newbyteorder()] = named


cpdef NativeType dtype(spec, system=None):
    if isinstance(spec, NativeType):
        return spec
    found = known.get(spec)
    if found is None:
        raise ValueError(f"{spec!r} is not a known type.")
    return found
