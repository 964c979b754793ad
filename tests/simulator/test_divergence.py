"""Lanes reconverge wherever the blocks lie in the text."""

from itertools import permutations

from small_kernels import results

# Each lane loops t % 4 + 1 times, and odd lanes take a second way back to the header.
BLOCKS = [
    "head: add.u32 %r2, %r2, 1; setp.gt.u32 %p0, %r2, %r1; @%p0 bra done; bra test;",
    "test: and.b32 %r3, %t, 1; setp.eq.u32 %p1, %r3, 1; @%p1 bra head; bra even;",
    "even: add.u32 %r4, %r4, 10; bra head;",
    "done: activemask.b32 %r5; popc.b32 %r5, %r5; add.u32 %r0, %r4, %r5; bra end;",
]
ENTRY = "and.b32 %r1, %t, 3; mov.u32 %r2, 0; mov.u32 %r4, 0; bra head;"


def test_every_order_of_blocks_gives_the_same_results_and_counts(gpu):
    for blocks in permutations(BLOCKS):
        assert results(gpu, ENTRY + "\n".join(blocks) + "end:") == [32, 32, 52, 32] * 8
    assert len({launch["instructions"] for launch in gpu.counts()}) == 1
    assert gpu.counts()[0]["loops"][0]["instructions"] == 4 * 3 + 3 * (1 + 3) + 2 * (1 + 2)


def test_early_return_does_not_keep_the_others_apart(gpu):
    body = """mov.u32 %r1, %t; setp.lt.u32 %p0, %t, 16; @%p0 bra side;
      join: shfl.sync.idx.b32 %r1, %r1, 3, 31, -1; st.global.u32 [%out], %r1; ret;
      side: add.u32 %r1, %t, 100; setp.ne.u32 %p1, %t, 0; @%p1 bra join; mov.u32 %r0, 7;"""
    assert results(gpu, body) == [7] + [103] * 31


def test_lanes_wait_at_a_shuffle_for_members_in_another_iteration(gpu):
    body = """and.b32 %r1, %t, 1; mov.u32 %r2, 0;
      again: setp.ne.u32 %p0, %r1, %r2; @%p0 bra next; shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;
      next: add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 2; @%p1 bra again;"""
    assert results(gpu, body) == [lane ^ 1 for lane in range(32)]


def test_inactive_lanes_keep_their_registers(gpu):
    body = """cvt.u64.u32 %d0, %t; mov.u32 %r1, 1; setp.lt.u32 %p0, %t, 5; setp.lt.u32 %p1, %t, 35;
      @%p0 add.u64 %d0, %d0, 100; @%p1 bra past; mov.u32 %r1, 2;
      past: cvt.u32.u64 %r0, %d0; mul.lo.u32 %r0, %r0, %r1;"""
    assert results(gpu, body, threads=40) == [(t + 100 * (t < 5)) * (1 + (t >= 35)) for t in range(40)]
