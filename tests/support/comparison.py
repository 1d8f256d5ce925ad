"""
Runs a workload alone and then under its ways of tracing, and insists on the same results.

SONDE_SEED sets the seed, which decides the order of the ways, the subsets, the moments and how sonde
leaves. SONDE_WAYS, a regular expression, keeps only some ways, for cutting a failure down.
"""

from __future__ import annotations

import os
import re
import shlex
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from random import Random
from threading import Event

from support.harness import SONDE, Process, wait_until
from support.ways import Way
from support.workload import Run, Workload, children, has_printed, is_running, started

SEED = os.environ.get("SONDE_SEED", "1")
LEAVINGS = ("SIGINT", "--duration", "kill -9")
MOST_FRUITLESS_RUNS = 10


class Comparison:
    def __init__(self, workload: Workload, shard: str) -> None:
        self.workload = workload
        self.chance = Random(f"{SEED} {workload.name} {shard}")
        self.ways = [way for way in workload.ways if re.search(os.environ.get("SONDE_WAYS", ""), way.name)]
        self.chance.shuffle(self.ways)
        self.attaches: Counter[str] = Counter()
        self.kills: Counter[str] = Counter()
        self.saw_events: Counter[str] = Counter()
        with started(workload) as run:
            began = time.monotonic()
            if workload.load:
                run.wait_until_ready()
                self.answer = workload.load(run)
                run.stop()
            self.outcome = run.outcome()
            self.alone_s = time.monotonic() - began
            errors = run.text("stderr")
        has_worked = self.outcome[0] in (0, -workload.stop_signal, 128 + workload.stop_signal)
        assert has_worked, f"{workload.name} fails by itself: {self.outcome}\n{errors}"

    @contextmanager
    def checked(self, words: Sequence[str] = ()) -> Iterator[tuple[Run, list[str]]]:
        """A run that must end as it did alone, and the notes that are shown if anything fails."""
        notes = [f"{self.workload.name}, with SONDE_SEED={SEED}"]
        with started(self.workload, words) as run:
            try:
                yield run, notes
                if self.workload.load:
                    run.stop()
                assert run.outcome() == self.outcome
            except Exception as failure:
                status = run.wait_status() if run.has_ended(0.5) else "none yet"
                notes.append(f"its wait status: {status}; its stderr: {run.text('stderr')[-3000:]}")
                failure.add_note("\n".join(note[:3000] for note in notes[:1] + notes[1:][-8:]))
                raise

    def check_answer(self, run: Run) -> None:
        assert self.workload.load and self.workload.load(run) == self.answer

    @contextmanager
    def under_load(self, run: Run) -> Iterator[Callable[[], bool]]:
        """Yields a function that says whether to go on. Pauses let sonde meet an idle server too."""
        if not self.workload.load:
            yield lambda: not run.has_ended()
            return
        is_over = Event()
        pauses = Random(self.chance.random())

        def keep_loading() -> None:
            while not is_over.wait(pauses.uniform(0, 0.04)):
                self.check_answer(run)
            self.check_answer(run)

        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(keep_loading)
            try:
                yield lambda: not loading.done()
            finally:
                is_over.set()
                loading.result()

    def count(self, label: str, way: Way, report: str, status: int) -> None:
        self.attaches[label] += 1
        self.kills[label] += status == -signal.SIGKILL
        self.saw_events[label] += bool(re.search(way.saw_events, report))

    def attach(self, run: Run, way: Way, notes: list[str]) -> bool:
        """One visit by -p. It is false if the process ended before sonde was live in it."""
        workers = children(run.pid) if self.workload.traces_children else []
        pid = [run.pid, *workers][int(self.chance.random() * (1 + len(workers)))]
        leaving = self.chance.choice(LEAVINGS)
        stay_s = self.chance.uniform(0.01, self.workload.longest_stay_s)
        duration = ("--duration", f"{stay_s * 1000:.0f}ms") if leaving == "--duration" else ()
        words = (*way.words(self.chance), *duration, "-p", str(pid))
        notes.append(f"{way.name}, left by {leaving} after {stay_s:.3f} s: {shlex.join(words)}")

        def is_live() -> bool:
            return "live\n" in run.text("report") or "Ctrl-C" in run.text("messages")

        with (
            open(run.folder / "report", "wb") as report,
            open(run.folder / "messages", "wb") as messages,
            Process(SONDE, *words, stdout=report, stderr=messages) as tracer,
        ):
            wait_until(lambda: tracer.popen.poll() is not None or is_live(), self.workload.timeout_s)
            counts = is_live() and is_running(pid)
            if not duration and is_live():
                run.has_ended(within_s=stay_s)
                tracer.popen.send_signal(signal.SIGINT if leaving == "SIGINT" else signal.SIGKILL)
            status = tracer.popen.wait(self.workload.timeout_s)
        notes.append(f"  it ended with {status}: {run.text('messages')[-1000:]}")
        if is_live():
            assert status == 0 or (leaving, status) == ("kill -9", -signal.SIGKILL), "sonde failed"
        else:
            assert status in (0, 1) and not is_running(pid), "sonde refused, or crashed"
        if counts:
            self.count(f"{way.name} -p", way, run.text("report"), status)
        return counts

    def by_pid(self, attaches: int) -> None:
        """The ways take turns in one process, so each meets what the others left behind."""
        ways = cycle(self.ways)
        way = next(ways)
        fruitless_runs = 0
        while attaches:
            fruitless_runs += 1
            assert fruitless_runs <= MOST_FRUITLESS_RUNS, f"the program ends before {way.name} is live"
            with self.checked() as (run, notes):
                run.wait_until_ready()
                with self.under_load(run) as goes_on:
                    while attaches and not run.has_ended(self.chance.uniform(0, 0.02)) and goes_on():
                        if self.attach(run, way, notes):
                            attaches, fruitless_runs, way = attaches - 1, 0, next(ways)

    def by_command(self, way: Way) -> None:
        """sonde ends its command when it leaves, so it stays to the end, or is killed."""
        words = way.words(self.chance)
        is_killed = self.chance.random() < 0.4
        with self.checked(words) as (run, notes):
            notes.append(f"{way.name} -c{', left by kill -9' if is_killed else ''}: {shlex.join(words)}")
            if self.workload.load:
                run.wait_until_ready()
                self.check_answer(run)
                with self.under_load(run):
                    time.sleep(self.chance.uniform(0, self.workload.longest_stay_s))
                    if is_killed:
                        run.process.popen.kill()
                run.stop()
            elif is_killed:
                # Only its first words show that sonde has let the program go.
                wait_until(lambda: run.has_ended() or has_printed(run), self.workload.timeout_s)
                run.has_ended(within_s=self.chance.uniform(0, min(self.alone_s, 1)))
                run.process.popen.kill()
            status = run.outcome()[0]
            # leaks passes on its command's status, as a shell would give it.
            usual = (status if status >= 0 else 128 - status) if words[0] == "leaks" else 0
            assert run.process.popen.returncode in (usual, -9 if is_killed else usual), "sonde failed"
            self.count(f"{way.name} -c", way, run.text("report"), run.process.popen.returncode)


def compare(
    workload: Workload, record: Callable[[str, object], None], attaches: int, commands: int, shard: str = ""
) -> None:
    """Makes so many attaches by -p and runs by -c. `record` is pytest's record_property."""
    comparison = Comparison(workload, shard)
    if not comparison.ways:
        return
    comparison.by_pid(attaches)
    for _, way in zip(range(commands), cycle(reversed(comparison.ways))):
        comparison.by_command(way)
    for label, count in comparison.attaches.items():
        counts = (count, comparison.kills[label], comparison.saw_events[label])
        record("attaches", (workload.name, label, *counts))
    reports = comparison.attaches.total() - comparison.kills.total()
    assert comparison.saw_events.total() or reports < 8, "sonde never saw an event"
