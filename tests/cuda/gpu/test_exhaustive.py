"""The GPU's own instructions, which the host only emulates, on every float32 that is a number."""

import pytest

import dtypes as dt

if not dt.cuda.is_available():
    pytest.skip("no CUDA device", allow_module_level=True)
torch = pytest.importorskip("torch")
INFINITY, CHUNK = 0x7F800000, 2**24


@pytest.mark.parametrize(
    "to", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float4_e2m1fn", "int8"]
)
def test_every_float32(to):
    counting = torch.arange(CHUNK, dtype=torch.int32)
    bits = torch.empty_like(counting, pin_memory=True)
    for start in range(0, INFINITY + 1, CHUNK):
        for sign in (0, -(2**31)):
            torch.add(counting, min(start, INFINITY + 1 - CHUNK) + sign, out=bits)
            x = bits.view(torch.float32)
            actual, expected = (dt.encode(side, to).view(torch.uint8) for side in (x.cuda(), x))
            assert torch.equal(actual, expected.cuda()), f"from {start:#x}"
