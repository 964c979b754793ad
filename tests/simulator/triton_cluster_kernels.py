"""A kernel in Gluon, Triton's lower-level language, whose two blocks share a tile by multicast.

result, counts = triton_cluster_kernels.matmul(cuda_simulator.Simulator(capability=90), a, b)
"""

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import cluster, mbarrier, tma
from triton_hopper_kernels import run_compiled

BLOCKS = 2
STEP = 64


@gluon.jit
def matmul_kernel(a, b, c, depth: gl.constexpr, sums: gl.constexpr):
    tile_m: gl.constexpr = c.block_type.shape[0]
    tile_n: gl.constexpr = c.block_type.shape[1]
    row, column = gl.program_id(1) * tile_m, gl.program_id(0) * tile_n
    left = gl.allocate_shared_memory(a.dtype, a.block_type.shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_type.shape, b.layout)
    filled = mbarrier.allocate_mbarrier()
    mbarrier.init(filled, count=1)
    total = gl.zeros((tile_m, tile_n), gl.float32, sums)
    for step in range(depth // 64):
        mbarrier.expect(filled, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [row, step * 64], filled, left)
        tma.async_load(b, [step * 64, column], filled, right, multicast=True)
        mbarrier.wait(filled, step & 1)
        total = hopper.warpgroup_mma(left, right, total)
        cluster.barrier()
    mbarrier.invalidate(filled)
    result = gl.allocate_shared_memory(c.dtype, c.block_type.shape, c.layout, total.to(c.dtype))
    hopper.fence_async_shared()
    tma.async_store(c, [row, column], result)
    tma.store_wait(0)


def matmul(gpu, a, b, tile=(128, 256), warps=8):
    """a @ b in float16. Each block of a pair takes one `tile` of the result, and both take the same of b."""
    (rows, depth), columns = a.shape, b.shape[1]
    output = np.empty((rows, columns), np.float16)
    by_rows, shared = [[1, 0]], [[0, 0]]
    boxes = [BLOCKS * tile[0], STEP], [STEP, tile[1]], [BLOCKS * tile[0], tile[1]]
    signature = {"depth": "constexpr", "sums": "constexpr"}
    for name, box, split in zip("abc", boxes, (by_rows, shared, by_rows), strict=True):
        layout = gl.NVMMASharedLayout(128, 16, rank=2, cga_layout=split)
        signature[name] = f"tensordesc<fp16{box},{layout!r}>"
    sums = gl.NVMMADistributedLayout([3, 0], [warps, 1], [16, tile[1], 16], cga_layout=by_rows)
    signature = {name: signature[name] for name in matmul_kernel.arg_names}
    compiled = triton.compile(
        GluonASTSource(matmul_kernel, signature, {"depth": depth, "sums": sums}),
        target=GPUTarget("cuda", 90, 32),
        options={"num_warps": warps, "num_ctas": BLOCKS, "enable_fp_fusion": True},
    )
    grid = (BLOCKS * triton.cdiv(columns, tile[1]), triton.cdiv(rows, BLOCKS * tile[0]))
    return run_compiled(gpu, compiled, grid, [a, b], output, maps_output=True)
