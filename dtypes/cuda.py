"""Whether CUDA arrays can be converted here, and what a device's memory can do."""

import importlib.util
import operator
from functools import cache
from types import ModuleType
from typing import SupportsIndex

__all__ = ["is_available", "is_built", "memory_bandwidth"]

_BINDING = "dtypes._fast.cuda"


def is_built() -> bool:
    """Whether this installation holds the CUDA kernels."""
    return importlib.util.find_spec(_BINDING) is not None


def is_available() -> bool:
    """Whether the kernels are built, and a driver offers a device that can run them."""
    try:
        binding = _binding()
    except RuntimeError:
        return False
    return any(map(binding.is_supported, range(binding.device_count())))


def memory_bandwidth(device: SupportsIndex = 0) -> float:
    """The peak of a device's memory in GB/s, reads and writes together, from its clock and bus width."""
    binding, number = _binding(), operator.index(device)
    if not 0 <= number < binding.device_count():
        raise ValueError(f"device={device!r} does not exist. Use 0 to {binding.device_count() - 1}.")
    kilohertz, bits = binding.memory_bus(number)
    return float(2 * kilohertz * 1e3 * bits / 8 / 1e9)  # two transfers a cycle


@cache
def _binding() -> ModuleType:
    """Raises `RuntimeError` with what is missing: the kernels, the driver or a device."""
    if not is_built():
        raise RuntimeError(
            "dtypes was built without CUDA. Reinstall it from source with nvcc on PATH and "
            "DTYPES_CUDA=required, or move the array to the CPU."
        )
    binding = importlib.import_module(_BINDING)
    binding.device_count()
    return binding


def _backend() -> object:
    return _binding().CUDA


def _wait(view: object) -> None:
    _binding().wait(view)
