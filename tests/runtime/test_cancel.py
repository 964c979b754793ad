"""tw_session_cancel, and a library's NAME_cancel, from another thread."""

from harness.endless import save_endless


def test_a_run_ends_and_the_session_stays_usable(run_c_caller, tmp_path):
    run_c_caller("cancel_user.c", save_endless(tmp_path, "counted loop"), "endless")
