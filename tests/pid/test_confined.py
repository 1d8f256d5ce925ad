"""The agents that time and record calls, in a process that restricts itself."""

import json

import pytest
from support.harness import SONDE, Process, program, tracing

restrictions = pytest.mark.parametrize("how", ["ticks", "addresses", "filter"])


@restrictions
def test_timing(how):
    with Process(program("pid/confined.c"), how) as target:
        target.wait_for("ready")
        with Process(SONDE, "latency", "--json", "--fast", "-p", target.pid, "work") as timer:
            timer.wait_for("timing", "stderr")
            target.send()
            assert target.finish().returncode == 0
            [work] = json.loads(timer.finish().stdout.splitlines()[-1])["functions"]
    assert work["calls"] == 1000


@restrictions
def test_recording(how):
    script = "pid$target::work:entry { @ = count(); }"
    with Process(program("pid/confined.c"), how) as target:
        target.wait_for("ready")
        with tracing(script, "-x", "fastprobes", "-p", target.pid) as tracer:
            target.send()
            assert target.finish().returncode == 0
            assert tracer.finish().stdout.split()[-1] == "1000"
