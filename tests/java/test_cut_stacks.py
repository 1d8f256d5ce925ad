"""How many samples of real programs can't be walked to the end."""

import time
from types import SimpleNamespace

import pytest
from support.harness import SONDE, Process, wait_until
from support.java_workloads import H2, TOMCAT
from support.jvm import RELEASES, jdk
from support.loopback import free_port, is_listening

LOAD_S = 12


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("program", [TOMCAT, H2], ids=lambda program: program.name)
def test_under_one_percent_are_cut_short(program, release, tmp_path):
    """From the first request on, so that every tier runs."""
    run = SimpleNamespace(folder=tmp_path, port=free_port())
    folded = tmp_path / "folded"
    with Process(jdk(release) / "bin/java", "-Xmx1g", "-XX:-UsePerfData", *program.arguments(run)) as jvm:
        wait_until(lambda: is_listening(run.port), 300)
        with Process(SONDE, "profile", "--hz", "997", "--folded", "-o", folded, "-p", jvm.pid) as profiler:
            profiler.wait_for("Ctrl-C", "stderr")
            end = time.monotonic() + LOAD_S
            while time.monotonic() < end:
                program.load(run)
            profiler.interrupt()
    rows = [line.rsplit(" ", 1) for line in folded.read_text().splitlines()]
    java = sum(int(count) for stack, count in rows if "org." in stack)
    cut = sum(int(count) for stack, count in rows if "[cut short]" in stack)
    print(f"{cut} cut short, {java} in the program")
    assert java > 300 and cut < java / 100
