"""Seeding of the global random generators."""

import importlib.util
import operator
import random

import numpy as np


def set_random_seed(seed: int) -> None:
    """Seed `random`, NumPy's global generator and, where it is installed, torch on all its devices."""
    seed = operator.index(seed)
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed={seed} is outside the range that NumPy takes. Use 0 to 2**32 - 1.")
    random.seed(seed)
    np.random.seed(seed)
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch").manual_seed(seed)
