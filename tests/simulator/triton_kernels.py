"""Kernels that Triton compiles without a GPU, and their launcher on the simulator.

They calibrate the simulator on PTX from another compiler, and give the counts that our kernels are held to:

    gpu = cuda_simulator.Simulator()
    result, counts = triton_kernels.matmul(gpu, a, b, tile=(128, 128, 32))
    result, counts = triton_kernels.attention(gpu, q, k, v, tile=(128, 128))
"""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

POINTER_TYPES = {"float16": "*fp16", "bfloat16": "*bf16", "float32": "*fp32"}
POINTER_TYPES |= {"int8": "*i8", "int32": "*i32", "float8_e4m3fn": "*fp8e4nv", "float8_e5m2": "*fp8e5"}


@triton.jit
def matmul_kernel(
    a,
    b,
    c,
    depth: tl.constexpr,
    columns: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    b_transposed: tl.constexpr,
):
    m = tl.program_id(1) * tile_m + tl.arange(0, tile_m)
    n = tl.program_id(0) * tile_n + tl.arange(0, tile_n)
    k = tl.arange(0, tile_k)
    left = a + m[:, None] * depth + k[None, :]
    right = b + (k[:, None] + n[None, :] * depth if b_transposed else k[:, None] * columns + n[None, :])
    total = tl.zeros((tile_m, tile_n), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for _ in range(depth // tile_k):
        total = tl.dot(tl.load(left), tl.load(right), total, input_precision="tf32", out_dtype=total.dtype)
        left += tile_k
        right += tile_k if b_transposed else tile_k * columns
    tl.store(c + m[:, None] * columns + n[None, :], total.to(c.dtype.element_ty))


@triton.jit
def convert_kernel(x, y, count: tl.constexpr):
    at = tl.arange(0, count)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty))


@triton.jit
def softmax_kernel(x, y, columns: tl.constexpr, tile: tl.constexpr):
    n = tl.arange(0, tile)
    at = tl.program_id(0) * columns + n
    row = tl.load(x + at, mask=n < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), mask=n < columns)


@triton.jit
def attention_kernel(
    q,
    k,
    v,
    out,
    length: tl.constexpr,
    width: tl.constexpr,
    scale: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
):
    head = tl.program_id(1) * length * width
    d = tl.arange(0, width)
    n = tl.arange(0, tile_n)
    rows = head + (tl.program_id(0) * tile_m + tl.arange(0, tile_m))[:, None] * width + d[None, :]
    queries = tl.load(q + rows)
    keys = k + head + d[:, None] + n[None, :] * width
    values = v + head + n[:, None] * width + d[None, :]
    peak = tl.full((tile_m,), -float("inf"), tl.float32)
    mass = tl.zeros((tile_m,), tl.float32)
    total = tl.zeros((tile_m, width), tl.float32)
    for _ in range(length // tile_n):
        scores = tl.dot(queries, tl.load(keys))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype.element_ty), tl.load(values), total * decay[:, None])
        peak = new_peak
        keys += tile_n * width
        values += tile_n * width
    tl.store(out + rows, (total / mass[:, None]).to(out.dtype.element_ty))


def compile_kernel(kernel, arrays, constants, capability, warps, stages):
    """Compiles a kernel whose arguments are pointers to `arrays`, then `constants`."""
    signature = {
        name: POINTER_TYPES[array.dtype.name] for name, array in zip(kernel.arg_names, arrays, strict=False)
    }
    signature |= dict.fromkeys(constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(arrays))}
    return triton.compile(
        ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", capability, 32),
        options={"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True},
    )


def launch(gpu, kernel, grid, inputs, output, constants, warps, stages=1):
    """Runs `kernel(*inputs, output, **constants)`. Returns the output and the launch's counts."""
    compiled = compile_kernel(kernel, [*inputs, output], constants, gpu.capability, warps, stages)
    function = gpu.load(compiled.asm["ptx"], compiled.metadata.name)
    gpu.allow_shared(function, compiled.metadata.shared)
    pointers = [*map(gpu.upload, inputs), gpu.allocate(output.nbytes)]
    # Triton appends pointers to scratch memory, which these kernels do not use.
    scratch = [0] * (compiled.asm["ptx"].count(".param .u64") - len(pointers))
    gpu.launch(function, grid, (32 * warps,), pointers + scratch, shared=compiled.metadata.shared)
    result = gpu.download(pointers[-1], output.shape, output.dtype)
    for pointer in pointers:
        gpu.free(pointer)
    return result, gpu.counts()[-1]


def matmul(gpu, a, b, tile=(128, 128, 32), warps=4, stages=3, b_transposed=False, result_dtype=None):
    """a @ b, in whole tiles; float32 is multiplied as tf32. `b_transposed` stores b column by column."""
    (rows, depth), columns = a.shape, b.shape[1]
    constants = dict(zip(("tile_m", "tile_n", "tile_k"), tile, strict=True))
    constants |= {"depth": depth, "columns": columns, "b_transposed": b_transposed}
    output = np.empty((rows, columns), result_dtype or a.dtype)
    grid = (columns // tile[1], rows // tile[0])
    return launch(gpu, matmul_kernel, grid, [a, b.T if b_transposed else b], output, constants, warps, stages)


def convert(gpu, x, dtype):
    """Of a vector whose length is a power of two."""
    return launch(gpu, convert_kernel, (1,), [x], np.empty(len(x), dtype), {"count": len(x)}, warps=1)[0]


def softmax(gpu, x, warps=4):
    """Softmax of each row of a matrix."""
    constants = {"columns": x.shape[1], "tile": triton.next_power_of_2(x.shape[1])}
    return launch(gpu, softmax_kernel, x.shape[:1], [x], np.empty_like(x), constants, warps)


def attention(gpu, q, k, v, tile=(128, 128), warps=4, stages=2):
    """softmax(q k' / sqrt(width)) v on arrays of (heads, length, width), in whole tiles."""
    heads, length, width = q.shape
    constants = {"length": length, "width": width, "scale": float(np.log2(np.e) / np.sqrt(width))}
    constants |= {"tile_m": tile[0], "tile_n": tile[1]}
    grid = (length // tile[0], heads)
    return launch(gpu, attention_kernel, grid, [q, k, v], np.empty_like(q), constants, warps, stages)
