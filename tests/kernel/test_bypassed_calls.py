"""System calls that a script names, and that programs don't make."""

import re

import pytest
from support.harness import program, sonde

OLD = "open stat lstat select nanosleep getrlimit setrlimit getdents utime utimes mknod eventfd signalfd pipe fork exit".split()


def trace(*calls):
    probes = ", ".join(f"syscall::{call}:entry" for call in calls)
    return sonde("-qn", probes + r' /pid == $target/ { printf("%s\n", probefunc); }', "-c", program("kernel/old_calls.c"))


def test_the_call_that_sonde_offers_instead_is_the_one_that_is_made():
    silent = trace(*OLD)
    offered = dict(re.findall(r"syscall::(\w+) misses .* add syscall::(\w+):entry", silent.stderr))
    assert (silent.stdout.split(), set(offered)) == ([], set(OLD))
    whole = trace(*OLD, *offered.values(), "clone3")
    assert (set(whole.stdout.split()), whole.stderr) == (set(offered.values()), "")


@pytest.mark.parametrize("call, cause", [("gettimeofday", "the vDSO answers"), ("waitpid", "only in 32-bit programs")])
def test_a_call_that_has_no_successor(call, cause):
    assert cause in trace(call).stderr


def test_a_glob_that_takes_in_both_is_left_in_peace():
    assert trace("*").stderr == trace("open*").stderr == ""
