"""A profile stays flat and right, however many distinct stacks it meets."""

import re
import time

import pytest
from support.fleet import Listening, Service
from support.harness import program


@pytest.mark.long
@pytest.mark.timeout(600)
def test_stacks_are_forgotten_and_no_sample_is_lost():
    def at(samples):
        while (metrics := tracer.metrics())["sonde_profile_samples_total"] < samples:
            time.sleep(0.5)
        return metrics

    with Service(program("fleet/wander.c")) as target, Listening("profile", "--folded", "--hz", 4999, "-p", target.pid) as tracer:
        settled, last = (at(samples) for samples in (50000, 110000))
        folded = tracer.interrupt().stdout
    print("MB:", *(metrics["process_resident_memory_bytes"] / 1e6 for metrics in (settled, last)))
    # Each of these stacks would take over 700 bytes.
    assert last["process_resident_memory_bytes"] - settled["process_resident_memory_bytes"] < 10e6

    def weight(pattern):
        return sum(map(int, re.findall(rf"^{pattern} (\d+)$", folded, re.M)))

    assert weight(".*") >= last["sonde_profile_samples_total"]
    assert weight(r"\[rare stacks\];spin") > 50000 and weight(".*;main;.*;spin") > 5000
    # A stack that had been forgotten too early would have only this frame.
    assert weight(r"\[cut short\].*") <= last['sonde_drops_total{kind="stack_cut_short"}']
