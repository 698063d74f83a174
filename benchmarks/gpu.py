"""Conversions and scaled formats on a CUDA device beside a device copy and torch.

This file is not called cuda.py, which would hide NVIDIA's `cuda` package from torch.
"""

import sys
from functools import cache, partial
from importlib.util import find_spec

import torch
from timing import Call, Rows, best_times, print_table, verdict

import dtypes as dt
from dtypes._fast.calls.keywords import ROUNDINGS
from dtypes._formats.schemes import SCHEMES

SIDE = 2**14
E4M3 = "float8_e4m3fn"
WIDE = ("float32", "bfloat16")
COMMON = [
    *(("float32", to) for to in ("bfloat16", "float16")),
    *((source, to) for source in WIDE for to in (E4M3, "float8_e5m2")),
    *((source, "float32") for source in ("bfloat16", "float16", E4M3)),
    (E4M3, "bfloat16"),
]


@cache
def normal(name: str) -> torch.Tensor:
    return torch.randn(SIDE, SIDE, device="cuda").to(getattr(torch, name))


def seconds(call: Call, repeats: int = 10) -> float:
    def batch() -> None:
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()

    return best_times({"call": batch})["call"] / repeats


@cache
def copy_rate() -> float:
    x = normal("float32")
    return 2 * x.nbytes / seconds(partial(torch.empty_like(x).copy_, x))


def against_copy(call: Call, traffic: int, at_least: float) -> list[object]:
    """GB/s, counting the bytes read and written, and their share of a copy's."""
    ours = traffic / seconds(call)
    return [round(ours / 1e9), verdict(ours / copy_rate(), at_least=at_least)]


def common_casts() -> Rows:
    for source, to in COMMON:
        x = normal(source)
        ours, peer = partial(dt.cast, x, to), partial(x.to, getattr(torch, to))
        lead = verdict(seconds(peer) / seconds(ours), at_least=1)
        yield [f"{source} → {to}", *against_copy(ours, x.nbytes + ours().nbytes, 0.9), lead]


def layouts() -> Rows:
    whole = normal("float32")
    views = {"transposed": whole.T, "sliced rows": whole[:, 8:], "off by an item": whole.view(-1)[1:]}
    for name, x in views.items():
        ours, peer = partial(dt.cast, x, E4M3), partial(x.to, getattr(torch, E4M3))
        lead = verdict(seconds(peer) / seconds(ours), at_least=1)
        yield [f"float32 → {E4M3}, {name}", *against_copy(ours, x.nbytes + ours().nbytes, 0), lead]
        ours = partial(dt.quantize, x, "mxfp8_e4m3")
        yield [f"float32 → mxfp8_e4m3, {name}", *against_copy(ours, x.nbytes + ours().nbytes, 0), ""]


def modes() -> Rows:
    for source in WIDE:
        x = normal(source)
        for mode in ROUNDINGS:
            call = partial(dt.cast, x, E4M3, rounding=mode, seed=1)
            yield [f"{source} → {E4M3}, {mode}", *against_copy(call, x.nbytes + call().nbytes, 0.8)]


def packed_formats() -> Rows:
    for wide in WIDE:
        x = normal(wide)
        for narrow in ("float6_e2m3fn", "float4_e2m1fn", "int4"):
            encode = partial(dt.encode, x, narrow, packed=True)
            decode = partial(dt.decode, encode(), narrow, wide, packed=True)
            traffic = x.nbytes + encode().nbytes
            yield [f"{wide} → packed {narrow}", *against_copy(encode, traffic, 0.8)]
            yield [f"packed {narrow} → {wide}", *against_copy(decode, traffic, 0.8)]


def scaled_formats() -> Rows:
    for scheme, axis in [*((name, -1) for name in SCHEMES), ("mxfp8_e4m3", 0)]:
        row: list[object] = [f"`{scheme}`" + " along axis 0" * (not axis)]
        # A scale for the whole tensor must be known first.
        passes = 1 + (SCHEMES[scheme].tensor_scale or SCHEMES[scheme].block == "tensor")
        for wide in WIDE:
            x = normal(wide)
            q = dt.quantize(x, scheme, axis=axis)
            for call, traffic in (
                (partial(dt.quantize, x, scheme, axis=axis), passes * x.nbytes + q.nbytes),
                (partial(dt.dequantize, q, wide), x.nbytes + q.nbytes),
                (partial(dt.fake_quantize, x, scheme, axis=axis), (passes + 1) * x.nbytes),
            ):
                row.append(against_copy(call, traffic, 0.8)[1])
        yield row


def torchao() -> Rows:
    from torchao.prototype.mx_formats.mx_tensor import to_mx
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    x = normal("bfloat16")
    peers = {
        "mxfp8_e4m3": lambda x: to_mx(x, torch.float8_e4m3fn, 32),
        "mxfp4": lambda x: to_mx(x, torch.float4_e2m1fn_x2, 32),
        "nvfp4": lambda x: nvfp4_quantize(x, 16, per_tensor_amax_to_scale(x.abs().amax())),
    }
    for scheme, peer in peers.items():
        ours = seconds(partial(dt.quantize, x, scheme))
        leads = (verdict(seconds(partial(f, x), 3) / ours, at_least=1) for f in (peer, torch.compile(peer)))
        yield [f"`{scheme}`", 1e6 * ours, *leads]


def small_calls() -> Rows:
    x = normal("bfloat16")[0, :4096]
    q = dt.quantize(x, "mxfp4")
    calls = {
        "torch's `.to()`": partial(x.to, torch.float8_e4m3fn),
        "`cast`": partial(dt.cast, x, E4M3),
        "`quantize` to `mxfp4`": partial(dt.quantize, x, "mxfp4"),
        "`dequantize`": partial(dt.dequantize, q),
        "`quantize` to `nvfp4`, which waits": partial(dt.quantize, x, "nvfp4"),
    }
    return ([name, 1e6 * seconds(call, 200)] for name, call in calls.items())


def reports() -> Rows:
    x = normal("bfloat16")
    yield ["amax of bfloat16", *against_copy(partial(dt.amax, x), x.nbytes, 0.8)]
    for name, y in {E4M3: dt.cast(x, E4M3), "mxfp4": dt.quantize(x, "mxfp4")}.items():
        yield [f"bfloat16 and {name}", *against_copy(partial(dt.error_report, x, y), x.nbytes + y.nbytes, 0)]


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, {SIDE**2} elements")
    print(f"A copy moves {copy_rate() / 1e9:.0f} GB/s, of a peak of {dt.cuda.memory_bandwidth():.0f}.")
    header = ["case", "GB/s", "of a copy"]
    print_table("Common casts", [*header, "over torch"], common_casts())
    print_table("Layouts", [*header, "over torch"], layouts())
    print_table("Modes", header, modes())
    print_table("Packed formats", header, packed_formats())
    calls = [f"{call}, {wide}" for wide in WIDE for call in ("quantize", "dequantize", "fake_quantize")]
    print_table("Scaled formats, as shares of a copy", ["scheme", *calls], scaled_formats())
    print_table("Reductions", header, reports())
    print_table("4096 values of bfloat16", ["call", "µs"], small_calls())
    if find_spec("torchao"):
        print_table("Quantising bfloat16", ["scheme", "µs", "over torchao", "compiled"], torchao())


if __name__ == "__main__":
    if not dt.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device, and dtypes built with CUDA.")
    main()
