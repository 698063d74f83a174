"""Chooses the adapter for an array. Each is a plug-in, loaded when the first of its arrays arrives."""

from cpython.pycapsule cimport PyCapsule_CheckExact

from dtypes._fast.arrays.views cimport View

import importlib
import sys
from functools import cache

import numpy as np

from dtypes._fast.arrays.dlpack import exported_view
from dtypes._fast.arrays.numpy_arrays import from_view

# A package, the class of its arrays, and the module whose LIBRARY adapts them.
ADAPTERS = [
    ("numpy", "ndarray", "dtypes._fast.arrays.numpy_arrays"),
    ("torch", "Tensor", "dtypes._libraries.torch.adapter"),
    ("jax", "Array", "dtypes._libraries.jax.adapter"),
    ("dask.array", "Array", "dtypes._libraries.dask_arrays"),
    ("cupy", "ndarray", "dtypes._libraries.cupy_arrays"),
]


cdef dict libraries_by_class = {}


cdef Library find_library(x):
    for package, array_class, adapter in ADAPTERS:
        # No array exists before its package has been imported.
        base = getattr(sys.modules.get(package), array_class, ())
        # A proxy passes for an instance, but NumPy's adapter reads the C structure of a real one.
        if issubclass(type(x), base) if package == "numpy" else isinstance(x, base):
            return importlib.import_module(adapter).LIBRARY
    # NumPy's scalars export themselves too from 2.6 on, but they are numbers.
    if isinstance(x, View) or (hasattr(x.__class__, "__dlpack__") and not isinstance(x, np.generic)):
        return importlib.import_module("dtypes._libraries.other_arrays").LIBRARY
    return None


cpdef Library library_of(x):
    """None for anything that is not an array."""
    found = libraries_by_class.get(type(x), False)
    if found is False:
        if len(libraries_by_class) >= 256:  # classes that are made at run time must not pile up
            libraries_by_class.clear()
        found = libraries_by_class[type(x)] = find_library(x)
    return found


@cache
def adapter(package):
    return next(importlib.import_module(module).LIBRARY for name, _, module in ADAPTERS if name == package)


cpdef unsealed(x):
    """A NumPy array in place of a bare DLPack capsule, which can be read only once. Anything else is left as it is."""
    if not PyCapsule_CheckExact(x):
        return x
    view = exported_view(x)
    if (kind := view.place()[0]) != "cpu":
        raise ValueError(f"A capsule cannot say when its {kind} memory is ready. Pass the array that it came from.")
    return from_view(view)
