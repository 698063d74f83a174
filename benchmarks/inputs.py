"""The values that the benchmarks convert."""

from functools import cache

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def normal(count: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(count, np.float32)


@cache
def _all_weights() -> NDArray[np.float32]:
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return np.concatenate(
        [t.ravel() for name, t in tensors.items() if name.startswith("encoder") and t.ndim == 2]
    )


def weights(count: int) -> NDArray[np.float32]:
    """The model's linear layers, repeated as needed."""
    return np.resize(_all_weights()[:count], count)


INPUTS = {"normal": normal, "weights": weights}
