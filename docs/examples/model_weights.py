"""The demo on a real model's weights, and what scales add. Downloads 90 MB, and needs huggingface_hub."""

import numpy as np
from demo import compare
from huggingface_hub import hf_hub_download

import dtypes as dt

tensors = dt.checkpoint.load(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
matrices = [tensor for name, tensor in tensors.items() if name.startswith("encoder") and tensor.ndim == 2]
weights = np.concatenate([matrix.reshape(-1, 384) for matrix in matrices])
compare(weights)

print()
for scheme in ("fp8_channel", "mxfp8_e4m3", "nvfp4", "mxfp4"):
    q = dt.quantize(weights, scheme)
    print(f"{scheme:12}{8 * q.nbytes / weights.size:5.2f} bits a value, {dt.error_report(weights, q)}")
