"""Other tests again, on Debian 12's own kernel under QEMU.

Linux 6.1 has an older verifier and no uprobe_multi, but it does have fentry and kprobes.
"""

import sys

import pytest
from support.harness import ROOT, run

PYTEST = (sys.executable, "-m", "pytest", "-q", "--tb=short")
HOUR_S = 3600

# Emulation is some twenty times slower, and one boot serves all of these.
ESSENTIALS = (
    "tests/kernel/test_fbt.py::test_arguments_and_results",
    "tests/kernel/test_kernel_variables.py",
    "tests/pid/test_real_php.py::test_timing_a_compilation",
    "tests/pid/test_replay.py::test_two_sondes_keep_their_hits_apart",
    "tests/java/test_counts.py::test_native_methods_that_were_bound_without_an_agent",
    "tests/leaks/test_command.py::test_inlined_frames_are_shown",
    "tests/leaks/test_descriptors.py::test_every_way_to_get_and_lose_a_descriptor",
    "tests/leaks/test_kernel.py::test_pages_count_once_and_only_the_kernels_own",
)
# A class that loads later waits 3 seconds for sonde, which emulation meets only on a quiet machine.
MORE = ("tests/engine", "tests/kernel", "tests/leaks/test_kernel.py", "tests/java/test_counts.py::test_native_methods[17]")


def pass_in_guest(*tests, package="linux-image-amd64"):
    """Returns pytest's summary."""
    # Running them here first compiles their programs, which would take the guest minutes.
    selection = (*tests, "--deselect", "tests/kernel/test_oldest_kernel.py")
    run(*PYTEST, *selection, cwd=ROOT, status=None, timeout_s=HOUR_S)

    boot = (ROOT / "scripts/on-debian-kernel", "--package", package)
    lean = ("env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "SONDE_TIMEOUT_S=400", *PYTEST, "--assert=plain")
    lean += ("-p", "pytest_timeout", "--timeout=600")
    return run(*boot, *lean, *selection, timeout_s=HOUR_S).stdout.splitlines()[-1]


@pytest.mark.timeout(900)
def test_essentials():
    summary = pass_in_guest(*ESSENTIALS)
    assert "passed" in summary and "skipped" not in summary


@pytest.mark.long
@pytest.mark.timeout(2 * HOUR_S)
@pytest.mark.parametrize("tests", MORE)
def test_more(tests):
    assert "passed" in pass_in_guest(tests)


@pytest.mark.long
@pytest.mark.timeout(2 * HOUR_S)
def test_fbt_where_kprobes_attach_together():
    assert "passed" in pass_in_guest("tests/kernel/test_fbt.py", package="linux-image-6.12-amd64")
