"""Quantise a Dask array chunk by chunk, and get the bytes that one call on the whole would give."""

import math

import dask.array as da
import numpy as np

import dtypes as dt


def quantize_chunks(x, scheme, **keywords):
    """The lazy `Quantized` of each chunk, in a Dask array of objects.

    x is chunked along its first axis only, and no chunk ends inside a block.
    """
    if scheme in ("nvfp4", "fp8_tensor"):
        # Their scale belongs to the whole tensor, so it takes a pass of its own.
        keywords["amax"] = for_each_chunk(x, lambda chunk, _: dt.amax(chunk)).max().compute()
    # With its place in the whole as the offset, a chunk draws the same random bits as it would there.
    return for_each_chunk(x, lambda chunk, offset: dt.quantize(chunk, scheme, offset=offset, **keywords))


def for_each_chunk(x, function):
    def apply(chunk, block_info=None):
        first_row = block_info[0]["array-location"][0][0]
        return np.full((1,) * x.ndim, function(chunk, first_row * math.prod(x.shape[1:])), object)

    return x.map_blocks(apply, chunks=(1,) * x.ndim, meta=np.empty((0,) * x.ndim, object))


if __name__ == "__main__":
    x = da.random.default_rng(0).standard_normal((1000, 512), chunks=(256, -1), dtype=np.float32)
    chunks = quantize_chunks(x, "nvfp4", rounding="stochastic", seed=1).compute().ravel()

    whole = dt.quantize(x.compute(), "nvfp4", rounding="stochastic", seed=1)
    assert b"".join(q.codes.tobytes() for q in chunks) == whole.codes.tobytes()
    assert b"".join(q.scales.tobytes() for q in chunks) == whole.scales.tobytes()
    print(f"{len(chunks)} chunks hold the bytes of {whole}")
