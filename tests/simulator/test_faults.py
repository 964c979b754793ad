"""Each check catches its planted fault, and lets the repaired kernel through."""

import numpy as np
import pytest
from cuda_simulator import DriverError, Simulator
from small_kernels import FIRST_BODY_LINE, kernel, results, run

FILL = "st.shared.u32 [%own], %t;"
BARRIER = "bar.sync 0;"
COPY = "cp.async.ca.shared.global [%own], [%in], 4;"
COMMIT = "cp.async.commit_group;"
READ_OWN = "ld.shared.u32 %r0, [%own];"
READ_NEXT_LANE = "xor.b32 %r1, %own, 4; ld.shared.u32 %r0, [%r1];"
READ_NEXT_WARP = "xor.b32 %r1, %own, 128; ld.shared.u32 %r0, [%r1];"
ROWS = "mad.lo.u32 %r1, %t, 16, %tile; st.shared.v4.u32 [%r1], {%t, %t, %t, %t}; bar.sync 0;"
FRAME = ".local .align 4 .b8 frame[8];"
ADDRESS, MISALIGNED, FAILED = "ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "LAUNCH_FAILED"

# A kernel with a gap, what makes it wrong, what makes it right, the error, and the cause that is printed.
FAULTS = {
    "global past the end": (
        "ld.global.u32 %r0, [%input+?];", "4096", "4092", ADDRESS, "out-of-bounds global"),
    "global before the start": ("st.global.u32 [%out+?], 1;", "-4", "0", ADDRESS, "offset -4 from"),
    "global misaligned": (
        "ld.global.v2.u32 {%r0, %r1}, [%input+?];", "4", "8", MISALIGNED, "misaligned global"),
    "global unwritten": (
        "st.global.? [%out], %t; ld.global.u32 %r0, [%out];", "u16", "u32", FAILED, "unwritten global"),
    "shared past the end": ("st.shared.u32 [tile+?], 1;", "4096", "4092", ADDRESS, "offset 4096 of tile"),
    "shared before the start": ("st.shared.u32 [%own+?], 1;", "-4", "0", ADDRESS, "offset -4 of tile"),
    "dynamic past the end": ("st.shared.u32 [dynamic+?], 1;", "40", "36", ADDRESS, "offset 40 of dynamic"),
    "shared misaligned": ("st.shared.u32 [%own+?], 1;", "2", "4", MISALIGNED, "misaligned shared"),
    "shared padding": (
        FILL + BARRIER + "ld.shared.u32 %r0, [tile+?];", "256", "252", FAILED, "unwritten shared"),
    "shared half written": ("st.shared.? [%own], %t;" + READ_OWN, "u16", "u32", FAILED, "unwritten shared"),
    "shared left by another block": (
        "mov.u32 %r2, %ctaid.x; setp.le.u32 %p0, %r2, ?; @%p0 " + FILL + READ_OWN,
        "0", "1", FAILED, "unwritten shared"),
    "local past the end": (FRAME + "st.local.u32 [frame+?], 1;", "8", "4", ADDRESS, "out-of-bounds local"),
    "local unwritten": (
        FRAME + "st.local.u32 [frame], 1; ld.local.u32 %r0, [frame+?];", "4", "0", FAILED, "unwritten local"),
    "read after write in a warp": (
        FILL + "?" + READ_NEXT_LANE, "", "bar.warp.sync -1;", FAILED, "race: read"),
    "read after write across warps": (
        FILL + BARRIER + FILL + "?" + READ_NEXT_WARP, "bar.warp.sync -1;", BARRIER, FAILED, "race"),
    "write after read": (FILL + BARRIER + READ_NEXT_LANE + "?" + FILL, "", BARRIER, FAILED, "after a read"),
    "write after a shared read": (
        FILL + BARRIER + "ld.shared.u32 %r0, [tile+252]; ? setp.eq.u32 %p0, %t, 63; @%p0 " + FILL,
        "bar.warp.sync -1;", BARRIER, FAILED, "after a read by thread 63 and others"),
    "write after write": ("st.shared.u32 [tile], ?;", "%t", "7", FAILED, "after a write"),
    "barrier in half a warp": (
        "setp.ge.u32 %p0, %t, ?; @%p0 bra past; bar.sync 0; past:", "16", "64", FAILED, "divergent barrier"),
    "barrier in one warp": (
        "setp.lt.u32 %p0, %t, ?; @%p0 bar.sync 0;", "32", "64", FAILED, "divergent barrier"),
    "two different barriers": (
        "setp.lt.u32 %p0, %t, ?; @%p0 bar.sync 0; @!%p0 bar.sync 0;", "32", "64", FAILED, "another one"),
    "shuffle without its members": (
        "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, ?;", "-1", "65535",
        FAILED, "divergent"),
    "ldmatrix misaligned": (
        ROWS + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1+?];", "8", "16",
        MISALIGNED, "misaligned"),
    "ldmatrix in half a warp": (
        ROWS + "setp.ge.u32 %p0, %t, ?; @%p0 ret; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];",
        "16", "32", "ILLEGAL_INSTRUCTION", "all 32 lanes"),
    "copy with no wait": (
        COPY + COMMIT + "?" + BARRIER + READ_OWN, "", "cp.async.wait_group 0;", FAILED, "before its wait"),
    "copy not committed": (
        COPY + "? cp.async.wait_group 0;" + READ_OWN, "", COMMIT, FAILED, "before its wait"),
    "copy in too new a group": (
        COPY + COMMIT + COMMIT + "cp.async.wait_group ?;" + READ_OWN, "2", "1", FAILED, "before its wait"),
    "copy of another thread": (
        COPY + BARRIER + "cp.async.wait_all; ?" + READ_NEXT_LANE, "", BARRIER, FAILED, "race: read"),
    "copy overwritten": (COPY + "?" + FILL, "", "cp.async.wait_all;", FAILED, "write to a cp.async target"),
    "copy over a read": (FILL + BARRIER + READ_NEXT_LANE + "?" + COPY, "", BARRIER, FAILED, "after a read"),
    "copy past the end": (
        "cp.async.ca.shared.global [%own], [%input+4096], 4, ?;", "4", "0", ADDRESS, "out-of-bounds global"),
    "trap": ("setp.eq.u32 %p0, %t, ?; @%p0 trap;", "5", "64", FAILED, "trap"),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(gpu, capfd, name):
    body, wrong, right, error, cause = FAULTS[name]
    run(gpu, body.replace("?", right), threads=64, blocks=2, shared=40)
    assert capfd.readouterr().err == ""
    with pytest.raises(DriverError, match=error):
        run(gpu, body.replace("?", wrong), threads=64, blocks=2, shared=40)
    assert cause in capfd.readouterr().err


def test_fault_names_its_place_and_sticks_until_the_context_is_released(capfd):
    with Simulator() as gpu:
        with pytest.raises(DriverError, match=ADDRESS):
            run(gpu, "\nst.global.u32 [%out], 1;", threads=64, output_bytes=4 * 37)
        place = (
            f"kernel probe, PTX line {FIRST_BODY_LINE + 1} (st.global.u32), block (0,0,0), thread (37,0,0)"
        )
        assert place in capfd.readouterr().err
        with pytest.raises(DriverError, match=ADDRESS):
            gpu.allocate(4)
    with Simulator() as gpu:
        assert results(gpu, "mov.u32 %r0, 3;") == [3] * 32


def test_threads_may_store_one_value_to_one_global_address(gpu):
    assert gpu.download(run(gpu, "st.global.u32 [%output], 9;", 64, 2), 1, np.uint32) == 9


def test_race_is_found_after_more_reads_than_the_log_holds(gpu, capfd):
    loop = "mov.u32 %r2, 0; again: ld.shared.u32 %r0, [%own+1024]; add.u32 %r2, %r2, 1;"
    loop += "setp.lt.u32 %p0, %r2, 5000; @%p0 bra again;"
    with pytest.raises(DriverError, match=FAILED):
        run(gpu, FILL + "st.shared.u32 [%own+1024], 0;" + BARRIER + READ_NEXT_LANE + loop + FILL)
    assert "after a read" in capfd.readouterr().err


def test_shared_memory_stays_written_across_very_many_barriers(gpu):
    loop = "mov.u32 %r2, 0; again: bar.sync 0; add.u32 %r2, %r2, 1;"
    loop += "setp.lt.u32 %p0, %r2, 600000; @%p0 bra again;"
    assert results(gpu, FILL + loop + READ_NEXT_LANE) == [lane ^ 1 for lane in range(32)]


def test_unwritten_bytes_stay_so_through_a_copy_and_cannot_reach_the_host(gpu, capfd):
    source, target = run(gpu, "st.global.u32 [%out], 1;"), gpu.upload(np.zeros(64, np.uint32))
    gpu.call("cuMemcpyDtoDAsync_v2", target, source, 256, 0)
    assert gpu.download(target, 32, np.uint32).all()
    with pytest.raises(DriverError, match=FAILED):
        gpu.download(target, 33, np.uint32)
    assert "unwritten global memory: byte 128" in capfd.readouterr().err


def test_use_after_free(gpu):
    pointer = gpu.upload(np.zeros(32, np.uint32))
    gpu.free(pointer)
    gpu.upload(np.zeros(32, np.uint32))
    gpu.launch(gpu.load(kernel("ld.global.u32 %r0, [%in];"), "probe"), (1,), (32,), [pointer, 0])
    with pytest.raises(DriverError, match=ADDRESS):
        gpu.synchronize()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frobnicate.u32 %r0, %t;", "unknown instruction 'frobnicate.u32'"),
        ("add.cc.u32 %r0, %t, 1;", "unknown instruction 'add.cc.u32'"),
        ("fma.f32 %r0, %t, %t, %t;", "unknown instruction"),
        ("add.u64 %d0, %t, 1;", "wrong width"),
        ("mov.u32 %r99, 1;", "unknown register"),
        ("bra nowhere;", "unknown label"),
        ("cp.async.cg.shared.global [%own], [%in], 4;", "cannot copy this size"),
    ],
)
def test_bad_instruction(gpu, capfd, body, message):
    with pytest.raises(DriverError, match="INVALID_PTX"):
        gpu.load(kernel(body), "probe")
    printed = capfd.readouterr().err
    assert message in printed
    assert f"line {FIRST_BODY_LINE}:" in printed


@pytest.mark.parametrize(
    "body",
    [
        COPY,
        "max.NaN.f32 %r0, %t, %t;",
        "cvt.rn.bf16.f32 %h0, %t;",
        "cvt.rn.f16x2.f32 %r0, %t, %t;",
        "cvt.rna.tf32.f32 %r0, %t;",
        """mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
        {%r0,%r1,%r2,%r3}, {%t,%t,%t,%t}, {%t,%t}, {%t,%t,%t,%t};""",
    ],
)
def test_instruction_that_the_target_lacks(gpu, capfd, body):
    gpu.load(kernel(body, 80), "probe")
    with pytest.raises(DriverError, match="INVALID_PTX"):
        gpu.load(kernel(body, 75), "probe")
    assert "needs sm_80" in capfd.readouterr().err


def test_every_truncation_of_a_module_is_refused(gpu):
    text = kernel(FILL).rstrip()
    for length in range(len(text)):
        with pytest.raises(DriverError, match=r"INVALID_PTX|NOT_FOUND"):
            gpu.load(text[:length], "probe")
