"""A profile stays flat and right, however many distinct stacks, processes and programs it meets."""

import re
import shutil
import time
from pathlib import Path

import pytest
from support.fleet import Listening, Service
from support.harness import PROGRAMS, program, run, wait_until
from support.machine import Machine, MachineProfile, copies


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


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_fetched_profile_keeps_its_frames_while_rare_stacks_are_merged(tmp_path):
    with Service(program("fleet/wander.c")) as target, Listening("profile", "--hz", 4999, "-p", target.pid) as tracer:
        traces, fetches_since_full = [], 0
        while fetches_since_full < 2:
            (tmp_path / "fetched").write_bytes(tracer.request("/debug/pprof/profile?seconds=5")[1])
            traces += run("go", "tool", "pprof", "-traces", tmp_path / "fetched", env={"HOME": str(tmp_path), "PATH": "/usr/bin"}).stdout.split("-+-")[1:]
            fetches_since_full += tracer.metrics()["sonde_profile_samples_total"] > 10000
    stacks = [" ".join(re.findall(r"^ *\S*  +([a-z_]\S*)$", trace, re.M)) for trace in traces if " spin\n" in trace and " _start\n" in trace]
    assert len(stacks) > 2000
    assert [stack for stack in stacks if not re.search(r"\bspin( left| right){24} main \S+ __libc_start_main\S* _start$", stack)] == []


CUT_SHORT = 'sonde_drops_total{kind="stack_cut_short"}'
SHELL = ("sh", "-c", 'echo ready; while read -r line; do eval "$line" < /dev/null; echo done; done')


def do(machine, line):
    machine.send(line)
    machine.wait_for("done")


def weight_of(pattern, folded):
    return sum(map(int, re.findall(rf"^{pattern} (\d+)$", folded, re.M)))


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_served_profile_of_the_machine_is_flat_under_short_processes(tmp_path):
    """Of each round's 500 programs, 100 have never been seen before."""
    paths, seen = copies(tmp_path, 500), []
    with Machine(*SHELL, cwd=tmp_path) as machine, MachineProfile(machine, "--folded", "--hz", 499) as tracer:
        for _ in range(100):
            for path in paths[:100]:
                shutil.copy(path, tmp_path / "new").rename(path)
            do(machine, "for each in brief_*; do ./$each 1000000; done")
            samples = tracer.metrics()["sonde_profile_samples_total"]
            seen.append(tracer.usage())
        folded = tracer.interrupt().stdout
    print("MB:", *(round(usage.megabytes, 1) for usage in seen[::5]), "samples:", samples)
    second, last = (max(usage.megabytes for usage in part) for part in (seen[33:66], seen[66:]))
    assert last - second < 2 and max(usage.peak_megabytes for usage in seen) < 100
    assert max(usage.descriptors for usage in seen) < 250
    assert weight_of(".*", folded) >= samples > 10000
    assert all(process == function for process, function in re.findall(r"^(brief_\d+);.*;(brief_\d+) ", folded, re.M))


@pytest.mark.long
def test_unwind_tables_give_way_and_come_back(tmp_path):
    """Five programs that last, of whose tables only three fit."""
    for number in range(5):
        shutil.copy(program("fleet/service.c", "-g0", str(PROGRAMS / "fleet/many_rows.S")), tmp_path / f"large_{number}")
    with Machine(*SHELL, cwd=tmp_path) as machine, MachineProfile(machine, "--folded", "--hz", 199) as tracer:

        def is_walked_whole(number):
            before = tracer.metrics()
            do(machine, f"echo 1 300000 > in_{number}; head -n 1 out_{number}")
            after = tracer.metrics()
            cut_short, samples = (after[name] - before[name] for name in (CUT_SHORT, "sonde_profile_samples_total"))
            return cut_short < samples / 4

        for number in range(5):
            do(machine, f"mkfifo in_{number} out_{number}; (./large_{number} <> in_{number} 1<> out_{number} &); head -n 1 out_{number}")
        for number in (0, 1, 2, 3, 4, 0, 1):
            wait_until(lambda: is_walked_whole(number))
            assert 8 < tracer.usage().table_megabytes < 26
        cut_short = tracer.metrics()[CUT_SHORT]
        result = tracer.interrupt()
    assert "need more than 24 MB of unwind tables" in result.stderr
    in_handle = weight_of(r"large_\d;.*;handle(?:;.*)?", result.stdout)
    whole = weight_of(r"large_\d;_start;.*;main;handle(?:;.*)?", result.stdout)
    assert 0 < in_handle - whole == weight_of(r"large_\d;\[cut short\].*;handle(?:;.*)?", result.stdout) <= cut_short


def test_a_served_profile_of_the_machine_starts_small_and_keeps_no_pages(tmp_path):
    compile_it = f"g++ -O2 -c {PROGRAMS}/stress/busy.cc"
    with Machine(*SHELL, cwd=tmp_path) as machine, MachineProfile(machine, "--folded", "--hz", 199) as tracer:
        assert tracer.usage().megabytes < 30
        do(machine, compile_it)
        wait_until(lambda: "cc1plus" in tracer.get("/") and tracer.usage().megabytes < 50, 10)
        folded = tracer.interrupt().stdout
    assert weight_of(r"cc1plus;_start;.*;toplev::main.*", folded) > weight_of("cc1plus;.*", folded) / 2


def test_later_runs_of_a_program_are_named_without_being_read(tmp_path):
    def reads():
        tracer.metrics()
        return int(re.search(r"syscr: (\d+)", Path(f"/proc/{tracer.own_pid}/io").read_text())[1])

    def reads_for(runs):
        before = reads()
        do(machine, f"for each in $(seq {runs}); do ./later 20000000; done")
        return reads() - before

    def is_known():
        do(machine, "./brief_000 20000000")
        return "main" in tracer.get("/")

    (first,) = copies(tmp_path, 1)
    with Machine(*SHELL, cwd=tmp_path) as machine, MachineProfile(machine, "--folded", "--hz", 99) as tracer:
        wait_until(is_known)
        (tmp_path / "later").symlink_to(first)
        # The kernel's symbols may be read in either round. A process takes about 15 reads.
        assert min(reads_for(20), reads_for(20)) < 20 * 9
        folded = tracer.interrupt().stdout
    assert weight_of("later;_start;.*;main;brief_000(?:;.*)?", folded) > weight_of("later;.*", folded) / 2


def test_a_runtime_is_found_in_a_program_that_has_run_without_one(tmp_path):
    host = program("fleet/python_host.c")
    (tmp_path / "job.py").write_text("def spin_in_python():\n    for _ in range(5000000): pass\nspin_in_python()\n")

    def shows(function, *arguments):
        do(machine, " ".join(map(str, (host, *arguments))))
        return function in tracer.get("/flamegraph")

    with Machine(*SHELL, cwd=tmp_path) as machine, MachineProfile(machine, "--hz", 199) as tracer:
        wait_until(lambda: shows("count_alone"))
        wait_until(lambda: shows("spin_in_python", "job.py"))
