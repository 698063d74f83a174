"""Builds the example: `python setup.py build_ext --inplace`."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import dtypes as dt

extension = Extension(
    "torch_bridge",
    ["torch_bridge.pyx"],
    language="c++",
    include_dirs=[dt.get_include()],
    extra_compile_args=["-std=c++17"],
)
setup(name="torch-bridge", ext_modules=cythonize(extension, include_path=[dt.get_include()]))
