"""Java and PHP probes give the same results in batches as with -x nobatch."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.harness import Process, descriptor_notes, tracing, wait_until
from support.jvm import Jvm
from support.php import DEBIAN, SCRIPTS, fpm_site, php
from support.workload import stat_fields

pytestmark = pytest.mark.skipif(
    Path("/sys/devices/system/clocksource/clocksource0/current_clocksource").read_text().strip() in ("hpet", "acpi_pm"),
    reason="reading this machine's clock takes a system call",
)
LAST_CPU_FIELD = 36
COUNT = "OWN:step:entry { @ = count(); }"
# Batched probes, one that reads a value and shares their variables, and one of the kernel's.
ORDER = r"""
    OWN:outer:entry { self->began = timestamp; self->steps = -1; }
    OWN:step:entry { self->steps++; self->depth++; this->twice = 2 * self->steps; }
    OWN:step:entry /self->steps % 3/ { printf("%d %d %d %d\n", pid, tid, this->twice, self->depth); }
    OWN:step:unwind, OWN:outer:return { printf("%s:%s %d\n", probefunc, probename, self->steps); }
    OWN:step:return { self->depth--; @steps[tid, self->steps % 4] = sum(self->began <= timestamp); }
    OWN:rare:entry { printf("rare %d %d\n", (int)args[0], self->steps); self->steps += 2; }
    syscall::*access*:entry /progenyof($target)/ { printf("access %d\n", tid); }
    END { printa("%d %d %@d\n", @steps); }"""


@dataclass
class Target:
    language: str
    process: Process

    def work(self, kind, seed, tasks):
        self.process.send(f"Batches {kind} {seed} {tasks}")
        return int(self.process.read_line())

    def tracing(self, script, *options):
        return tracing(script.replace("OWN", f"{self.language}$target:Batches"), "-p", self.process.pid, *options)

    def sets_of_rings(self):
        return Path(f"/proc/{self.process.pid}/maps").read_text().count("bpf-map")


@contextmanager
def started(language):
    if language == "java":
        process = Jvm(21, "-XX:+EnableDynamicAgentLoading", "-Djdk.virtualThreadScheduler.parallelism=4")
    else:
        process = Process(*php(DEBIAN, "extension=posix"), SCRIPTS / "batches.php")
    with process:
        if language == "php":
            process.wait_for("ready")
        target = Target(language, process)
        for kind in ("alone", "apart", "logical"):
            target.work(kind, 0, 2)
        yield target


@pytest.fixture(scope="module", params=["java", "php"])
def target(request):
    with started(request.param) as target:
        yield target


def lines_of(tracer):
    result = tracer.interrupt()
    assert (result.returncode, result.stderr) == (0, "")
    return [line for line in result.stdout.splitlines() if line]


def both_ways(target, script, *works, sets_of_rings=1):
    """Two sondes watch the same calls. Gives their lines, and the number of steps."""
    with target.tracing(script, "-x", "nobatch") as plain, target.tracing(script) as batched:
        steps = sum(target.work(*work) for work in works)
        assert target.sets_of_rings() == sets_of_rings
        with ThreadPoolExecutor() as pool:
            return *pool.map(lines_of, (plain, batched)), steps


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 20))])
def test_lines_and_variables_in_threads_forks_and_logical_threads(target, seed):
    works = [(kind, 100 * seed, 12) for kind in ("alone", "apart", "logical", "alone")]
    plain, batched, steps = both_ways(target, ORDER, *works)
    assert len(plain) > steps * 0.8 and {line.split()[0] for line in plain} > {"rare", "access", "step:unwind"}
    assert batched == plain


def test_more_threads_than_rings(target):
    threads = 300 if target.language == "java" else 10  # PHP's run one at a time
    script = """
        OWN:outer:entry { self->steps = 1; }
        OWN:step:entry { self->steps++; }
        OWN:outer:return { @[tid] = sum(self->steps - 1); self->steps = 0; }"""
    plain, batched, steps = both_ways(target, script, ("apart", 1, threads), ("logical", 1, 100))
    assert batched == plain and sum(int(line.split()[1]) for line in plain) == steps


def test_a_logical_thread_counts_its_own_steps_wherever_it_runs(target):
    script = r"""
        OWN:outer:entry { self->steps = 0; }
        OWN:step:entry { printf("%d\n", ++self->steps); }"""
    plain, batched, steps = both_ways(target, script, *(("logical", seed, 2) for seed in range(0, 60, 2)))
    assert batched == plain and len(plain) == steps


def runs_of_uprobe_programs(tracer):
    files = descriptor_notes(tracer.pid)
    return sum(int(re.search(r"run_cnt:\s*(\d+)", text)[1]) for text in files if "prog_type:\t2\n" in text)


def test_few_hits_enter_the_kernel_though_all_rings_have_had_owners(target):
    # --max-overhead has the kernel count the runs of every program.
    with tracing("tick-1s {}", "--max-overhead", "99"), target.tracing(COUNT) as tracer:
        steps = sum(target.work("apart", seed, 100) for seed in (1, 2, 3, 4, 5))
        assert 0 < runs_of_uprobe_programs(tracer) < steps / 20
        assert lines_of(tracer)[0].split() == [str(steps)]


def test_a_pool_of_unprivileged_workers_that_come_and_go():
    script = r"""
        php$target:App\Repo:find:entry { self->id = arg0; }
        php$target:App\Repo:find:return { @[pid, self->id] = count(); self->id = 0; }"""
    with fpm_site(requests_per_worker=20) as site:
        # Had it been moved to another CPU in its sleep, stopping it would restart its timeout, with a notice.
        os.sched_setaffinity(site.master.pid, [int(stat_fields(site.master.pid)[LAST_CPU_FIELD])])
        with tracing(script, "-p", site.master.pid, "-x", "nobatch") as plain:
            with tracing(script, "-p", site.master.pid) as batched:
                assert all("bpf-map" in Path(f"/proc/{pid}/maps").read_text() for pid in site.workers())
                requests = site.load(300, "/users")
                lines = lines_of(batched)
            assert lines_of(plain) == lines
    assert len(lines) > 20 and sum(int(line.split()[2]) for line in lines) == 2 * requests


def test_a_variable_that_a_kernel_probe_shares_is_not_batched(target):
    script = r"""
        OWN:step:entry { self->steps++; }
        syscall::*access*:entry /self->steps/ { printf("%d\n", self->steps); }"""
    plain, batched, steps = both_ways(target, script, ("logical", 1, 5), sets_of_rings=0)
    assert batched == plain and len(plain) > steps / 20


def test_ticks_lose_nothing_and_times_are_the_kernels(target):
    script = r"""
        OWN:step:entry { @ = count(); printf("at %d\n", timestamp); }
        syscall::*access*:entry, syscall::read:return /pid == $target/ { printf("at %d\n", timestamp); }
        tick-10ms, END { printa("steps %@d\n", @); clear(@); }"""
    with target.tracing(script) as tracer:
        steps = target.work("alone", 1, 1)
        rows = []
        while sum(int(row[1]) for row in rows if row[0] == "steps") < steps:  # though the thread is idle
            rows.append(tracer.read_line().split())
        steps += target.work("alone", 2, 30)
        rows += map(str.split, lines_of(tracer))
    times = [int(row[1]) for row in rows if row[0] == "at"]
    assert len(times) > steps and times == sorted(times)
    assert sum(int(row[1]) for row in rows if row[0] == "steps") == steps


def test_exit_counts_the_hits_before_it_and_no_others(target):
    script = COUNT + "syscall::*access*:entry /pid == $target && ++calls == 100/ { exit(0); }"
    with target.tracing(script, "-x", "nobatch") as plain, target.tracing(script) as batched:
        steps = target.work("alone", 1, 30)
        assert 100 < int(batched.finish().stdout) == int(plain.finish().stdout) < steps


@pytest.mark.parametrize("language", ["java", "php"])
def test_neither_a_killed_sonde_nor_a_killed_target_loses_anything(language):
    with started(language) as target:
        with target.tracing(COUNT) as tracer:
            steps = target.work("alone", 1, 5)
            tracer.popen.kill()
        assert target.work("alone", 1, 5) == steps
        with target.tracing(COUNT) as tracer:
            wait_until(lambda: target.sets_of_rings() == 1)
            assert target.work("alone", 1, 5) == steps
            os.kill(tracer.pid, signal.SIGSTOP)
            assert target.work("alone", 1, 5) == steps
            target.process.popen.kill()
            os.kill(tracer.pid, signal.SIGCONT)
            assert int(tracer.finish().stdout) == 2 * steps
