"""The counters, on kernels whose answers are known."""

import pytest
from cuda_simulator import main_loop
from small_kernels import FIRST_BODY_LINE, run

FILL_TILE = "mad.lo.u32 %r1, %t, 16, %tile;" + "".join(
    f"st.shared.v4.u32 [%r1+{offset}], {{%t, %t, %t, %t}};" for offset in range(0, 4096, 512)
)
MMA = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r4,%r5,%r6,%r7}, {%t,%t}, {%t}, {%t,%t,%t,%t};"


def counts(gpu, body, **options):
    run(gpu, body, **options)
    return gpu.counts()[-1]


def test_instructions_are_counted_per_warp(gpu):
    launch = counts(gpu, "add.u32 %r0, %t, 1;", threads=80, blocks=5)
    assert (launch["kernel"], launch["grid"], launch["block"]) == ("probe", [5, 1, 1], [80, 1, 1])
    assert launch["instructions"] == 5 * 3 * (7 + 1 + 1)


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        ("ld.shared.u32 %r0,", 0, 0),
        ("ld.shared.u32 %r0,", 4, 0),
        ("ld.shared.u32 %r0,", 8, 1),
        ("ld.shared.u32 %r0,", 128, 31),
        ("ld.shared.u32 %r0,", 132, 0),
        ("ld.shared.u16 %h0,", 2, 0),
        ("ld.shared.u64 %d0,", 8, 0),
        ("ld.shared.u64 %d0,", 16, 2),
        ("ld.shared.v4.u32 {%r4,%r5,%r6,%r7},", 16, 0),
        ("ld.shared.v4.u32 {%r4,%r5,%r6,%r7},", 32, 4),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4,%r5,%r6,%r7},", 64, 4 * 3),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4,%r5,%r6,%r7},", 80, 0),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r4},", 128, 7),
    ],
)
def test_bank_conflicts(gpu, access, stride, conflicts):
    launch = counts(gpu, f"{FILL_TILE} bar.sync 0; mad.lo.u32 %r2, %t, {stride}, %tile;\n{access} [%r2];")
    assert (launch["shared_loads"], launch["shared_stores"], launch["bank_conflicts"]) == (1, 8, conflicts)
    assert [each["line"] for each in launch["conflicts"]] == [FIRST_BODY_LINE + 1] * bool(conflicts)


def test_stores_and_copies_conflict_too_but_not_in_inactive_lanes(gpu):
    body = "mad.lo.u32 %r2, %t, 128, %tile; setp.lt.u32 %p0, %t, 4; @%p0 st.shared.u32 [%r2], 1;"
    launch = counts(gpu, body + "cp.async.cg.shared.global [%r2+16], [%input], 16;")
    assert [each["bank_conflicts"] for each in launch["conflicts"]] == [3, 4 * 7]
    assert launch["global_sectors"] == 1


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (-4, 124, 4), (8, 0, 8), (128, 0, 32)]
)
def test_global_sectors(gpu, stride, offset, sectors):
    body = f"mad.wide.s32 %d0, %t, {stride}, %input; ld.global.u32 %r0, [%d0+{offset}];"
    assert counts(gpu, body)["global_sectors"] == sectors
    assert counts(gpu, body + "st.global.u32 [%out], %r0;")["global_sectors"] == sectors + 4


def test_sector_named_twice_counts_once(gpu):
    body = "and.b32 %r1, %t, 3; mad.wide.u32 %d0, %r1, 64, %input; ld.global.u32 %r0, [%d0];"
    assert counts(gpu, body)["global_sectors"] == 4


def test_main_loop_leaves_out_what_is_around_it(gpu):
    launch = counts(
        gpu,
        f"""mov.u32 %r0, 0;
        tiles: mov.u32 %r1, 0; {MMA}
          depth: bar.sync 0; mov.u32 %r2, 0;
            steps: {MMA} add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 2; @%p0 bra steps;
          add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 3; @%p0 bra depth;
        st.global.u32 [%out], %r4; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5; @%p0 bra tiles;""",
    )
    assert (launch["tensor_core_instructions"], launch["global_sectors"]) == (5 * 7, 5 * 4)
    loop = main_loop(launch)
    assert (loop["tensor_core_instructions"], loop["barriers"], loop["global_sectors"]) == (30, 15, 0)
    assert loop["instructions"] == 15 * (5 + 2 * 4)
