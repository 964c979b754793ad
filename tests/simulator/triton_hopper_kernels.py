"""Triton's kernels for sm_90a whose operands come by TMA, and their launcher on the simulator.

gpu = cuda_simulator.Simulator(capability=90)
result, counts = triton_hopper_kernels.matmul(gpu, a, b, tile=(128, 256, 64))
result, counts = triton_hopper_kernels.attention(gpu, q, k, v, tile=(128, 128))
"""

import re

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_kernels import POINTER_TYPES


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
    a_transposed: tl.constexpr,
    b_transposed: tl.constexpr,
    maps_result: tl.constexpr,
):
    row, column = tl.program_id(1) * tile_m, tl.program_id(0) * tile_n
    total = tl.zeros((tile_m, tile_n), tl.int32 if a.dtype == tl.int8 else tl.float32)
    for k in range(0, depth, tile_k):
        left = a.load([k, row]).T if a_transposed else a.load([row, k])
        right = b.load([column, k]).T if b_transposed else b.load([k, column])
        if a.dtype.is_fp8():  # its sums are short, so they are added up in f32 after each step
            total += tl.dot(left, right)
        else:
            total = tl.dot(left, right, total, out_dtype=total.dtype)
    if maps_result:
        c.store([row, column], total.to(c.dtype))
    else:
        m, n = row + tl.arange(0, tile_m), column + tl.arange(0, tile_n)
        tl.store(c + m[:, None] * columns + n[None, :], total.to(c.dtype.element_ty))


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
    head = tl.program_id(1) * length
    row = head + tl.program_id(0) * tile_m
    queries = q.load([row, 0])
    peak = tl.full((tile_m,), -float("inf"), tl.float32)
    mass = tl.zeros((tile_m,), tl.float32)
    total = tl.zeros((tile_m, width), tl.float32)
    for key in range(0, length, tile_n):
        scores = tl.dot(queries, k.load([head + key, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(queries.dtype), v.load([head + key, 0]), total * decay[:, None])
        peak = new_peak
    at = (row + tl.arange(0, tile_m))[:, None] * width + tl.arange(0, width)[None, :]
    tl.store(out + at, (total / mass[:, None]).to(out.dtype.element_ty))


def compile_kernel(kernel, tiled, output, constants, warps, stages):
    """Its arguments are a descriptor for each matrix and box of `tiled`, the output, then `constants`."""
    types = [f"tensordesc<{POINTER_TYPES[x.dtype.name][1:]}[{box[0]}, {box[1]}]>" for x, box in tiled]
    aligned = {}
    if tiled[-1][0] is not output:
        aligned[len(types),] = [["tt.divisibility", 16]]
        types.append(POINTER_TYPES[output.dtype.name])
    signature = dict(zip(kernel.arg_names, types, strict=False)) | dict.fromkeys(constants, "constexpr")
    return triton.compile(
        ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", 90, 32),
        options={"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True},
    )


def run_compiled(gpu, compiled, grid, inputs, output, maps_output):
    """Returns the output and the launch's counts."""
    function = gpu.load(compiled.asm["ptx"], compiled.metadata.name)
    gpu.allow_shared(function, compiled.metadata.shared)
    pointers, arguments = [*map(gpu.upload, inputs), gpu.allocate(output.nbytes)], []
    for x, pointer, facts in zip(
        [*inputs, output], pointers, compiled.metadata.tensordesc_meta, strict=False
    ):
        tensor_map = gpu.tensor_map(pointer, x.shape, x.itemsize, facts["block_size"], facts["swizzle"])
        arguments += [tensor_map, *x.shape, x.shape[1], 1]
    if not maps_output:
        arguments.append(pointers[-1])
    # Triton appends pointers to scratch memory, which these kernels do not use.
    arguments += [0] * (len(re.findall(r"^\s*\.param ", compiled.asm["ptx"], re.MULTILINE)) - len(arguments))
    gpu.launch(
        function, grid, (32 * compiled.metadata.num_warps,), arguments, shared=compiled.metadata.shared
    )
    result = gpu.download(pointers[-1], output.shape, output.dtype)
    for pointer in pointers:
        gpu.free(pointer)
    return result, gpu.counts()[-1]


def launch(gpu, kernel, grid, tiled, output, constants, warps, stages):
    """The output is written by TMA if it is the last of `tiled`."""
    compiled = compile_kernel(kernel, tiled, output, constants, warps, stages)
    inputs = [x for x, _ in tiled if x is not output]
    return run_compiled(gpu, compiled, grid, inputs, output, len(inputs) < len(tiled))


def matmul(
    gpu,
    a,
    b,
    tile=(128, 256, 64),
    warps=8,
    stages=3,
    transposed=(False, False),
    result_dtype=None,
    maps_result=False,
):
    """a @ b, in whole tiles of the result unless TMA stores it. `transposed` stores a, or b, column by column."""
    (rows, depth), columns = a.shape, b.shape[1]
    names = ("tile_m", "tile_n", "tile_k", "a_transposed", "b_transposed", "maps_result")
    constants = {"depth": depth, "columns": columns} | dict(
        zip(names, (*tile, *transposed, maps_result), strict=True)
    )
    operands = [(a, (tile[0], tile[2])), (b, (tile[2], tile[1]))]
    tiled = [
        (x.T, box[::-1]) if flip else (x, box) for (x, box), flip in zip(operands, transposed, strict=True)
    ]
    output = np.empty((rows, columns), result_dtype or a.dtype)
    if maps_result:
        tiled.append((output, tile[:2]))
    grid = (triton.cdiv(columns, tile[1]), triton.cdiv(rows, tile[0]))
    return launch(gpu, matmul_kernel, grid, tiled, output, constants, warps, stages)


def attention(gpu, q, k, v, tile=(128, 128), warps=8, stages=2):
    """softmax(q k' / sqrt(width)) v on arrays of (heads, length, width), in whole tiles."""
    heads, length, width = q.shape
    constants = {"length": length, "width": width, "scale": float(np.log2(np.e) / np.sqrt(width))}
    constants |= {"tile_m": tile[0], "tile_n": tile[1]}
    tiled = [(x.reshape(-1, width), (rows, width)) for x, rows in ((q, tile[0]), (k, tile[1]), (v, tile[1]))]
    grid = (length // tile[0], heads)
    return launch(gpu, attention_kernel, grid, tiled, np.empty_like(q), constants, warps, stages)
