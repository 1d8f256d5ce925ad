"""Whatever happens to sonde, the target's results never change and nothing is left behind."""

import os
import random
import re
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.harness import PROGRAMS, SONDE, Process, descriptor_notes, program, run, wait_until
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, jdk

COUNT = "{ @[probefunc, ustack(4)] = count(); }"
IN_PLUGIN = ", pid$target:libz:compressBound:entry"
PROBES = "pid$target:a.out:work_*:entry, pid$target:a.out:work_*:return" + IN_PLUGIN
NATIVE = f"{PROBES} {COUNT}"
# A clause that takes a stack keeps its probe from being patched, and execname from being batched.
PATCHED = PROBES + " { @[probefunc, execname] = count(); }"
BATCHED = PROBES + ", pid$target:libc::entry, pid$target:libc::return { @[probefunc] = count(); }"
MARKED = "busy$target:::, libstdcxx$target::: { @[probename] = sum(arg0 & 1); }"
FLOOD = 'pid$target:a.out:work_mix:entry { printf("%d %d %s\\n", arg0, arg1, execname); }'
SLOW = ("latency", "--slower-than", "1ms", "--callees")


@dataclass(frozen=True)
class Tracer:
    target: str
    words: tuple
    patches_code: bool = False


TRACERS = {
    "uprobes": Tracer("native", ("-Zqn", NATIVE)),
    "fastprobes": Tracer("native", ("-x", "fastprobes", "-Zqn", PATCHED), patches_code=True),
    "batches": Tracer("native", ("-x", "fastprobes", "-Zqn", BATCHED), patches_code=True),
    "fast-usdt": Tracer("native", ("-x", "fastprobes", "-qn", MARKED), patches_code=True),
    "latency-fast": Tracer("native", ("latency", "--fast", "a.out:work_*"), patches_code=True),
    "latency-slow": Tracer("native", (*SLOW, "--fast", "a.out:work_*"), patches_code=True),
    "leaks": Tracer("native", ("leaks",), patches_code=True),
    "leaks-no-agent": Tracer("native", ("leaks", "--no-agent")),
    "leaks-fds": Tracer("native", ("leaks", "--fds")),
    "profile": Tracer("native", ("profile", "--hz", "999")),
    "php-probes": Tracer("php", ("-qn", f"php$target:Work::entry, php$target:Work::return {COUNT}"), True),
    "php-latency": Tracer("php", ("latency", "Work::*", "md5"), patches_code=True),
    "php-slow": Tracer("php", (*SLOW, "--show", "args[0]", "Work::*"), patches_code=True),
    "php-leaks": Tracer("php", ("leaks", "--heap", "managed"), patches_code=True),
    "java-probes": Tracer("java", ("-qn", f"java$target:Busy:work*:entry {COUNT}"), True),
    "java-leaks": Tracer("java", ("leaks", "--heap", "managed", "--sample-bytes", "4k")),
    "java-holders": Tracer("java", ("leaks", "--heap", "managed", "--holders")),
    "java-latency": Tracer("java", ("latency", "Busy.work*"), patches_code=True),
    "java-slow": Tracer("java", (*SLOW, "--show", "args[0]", "Busy.work*"), patches_code=True),
    "java-exact": Tracer("java", ("profile", "--exact", "--hz", "999"), patches_code=True),
}
each_tracer = pytest.mark.parametrize("tracer", TRACERS.values(), ids=TRACERS)
NATIVE_TRACERS = {name: tracer for name, tracer in TRACERS.items() if tracer.target == "native"}


def target_command(kind):
    if kind == "native":
        return [program("stress/busy.cc")]
    if kind == "php":
        return ["php", "-n", PROGRAMS / "stress/busy.php"]
    classes = compile_java(PROGRAMS / "stress/Busy.java")
    return [jdk(DEBIAN_RELEASE) / "bin/java", *MODEST, "-cp", classes, "Busy"]


class Target(Process):
    def __init__(self, kind):
        super().__init__(*target_command(kind))
        self.result = self.read_line()

    def check(self, line=""):
        self.send(line)
        assert self.read_line() == self.result

    def is_let_go(self):
        """No thread is stopped or ptraced."""
        statuses = []
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            try:
                statuses.append((thread / "status").read_text())
            except OSError:
                continue  # the thread has ended
        return not re.search(r"State:\t[tT]|TracerPid:\t[1-9]", "".join(statuses))

    def changed_code(self):
        """The files whose code in memory is not what is on disk."""
        changed = []
        maps = Path(f"/proc/{self.pid}/maps").read_text()
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for *numbers, path in re.findall(r"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/\S+)$", maps, re.M):
                start, end, offset = (int(number, 16) for number in numbers)
                if "libz.so" in path and self.popen.args[0].endswith("busy"):
                    continue  # it comes and goes
                with open(path, "rb") as file:
                    on_disk = os.pread(file.fileno(), end - start, offset)
                if os.pread(memory.fileno(), len(on_disk), start) != on_disk:
                    changed.append(path)
        return changed


def talkative(tracer):
    """Its words, with more that make it print something once it is running."""
    if tracer.words[0].startswith("-"):
        return (*tracer.words, "-n", 'BEGIN { printf("live\\n"); }')
    return tracer.words + (("--interval", "50ms") if tracer.words[0] != "profile" else ())


@contextmanager
def attached(tracer, target):
    with Process(SONDE, *talkative(tracer), "-p", target.pid) as process:
        process.read_line("stderr" if tracer.words[0] == "profile" else "stdout")
        yield process


def loaded_programs(pid):
    return set(re.findall(r"^prog_id:\t(\d+)", "".join(descriptor_notes(pid)), re.M))


def is_loaded(program_id):
    return run("bpftool", "prog", "show", "id", program_id, status=None).returncode == 0


def kill_at_random_moments(tracer, kills, seed):
    chance = random.Random(seed)
    with Target(tracer.target) as target:
        began = time.monotonic()
        with attached(tracer, target) as first:
            start_up_s = time.monotonic() - began
            programs = loaded_programs(first.pid)
        for _ in range(kills):
            with Process(SONDE, *tracer.words, "-p", target.pid) as process:
                time.sleep(chance.uniform(0, min(start_up_s, 0.5) * 1.2))
                if chance.random() < 0.3:  # and so while it is undoing its work
                    process.popen.send_signal(signal.SIGINT)
                    time.sleep(chance.uniform(0, 0.03))
            target.check()
        wait_until(target.is_let_go)
        if tracer.patches_code:  # what a killed sonde could not undo, the next one does
            with attached(tracer, target) as last:
                assert last.interrupt().returncode == 0
        target.check()
        wait_until(lambda: not any(map(is_loaded, programs)))
        if tracer.target != "java":
            wait_until(lambda: not target.changed_code(), timeout_s=10)


@each_tracer
def test_killed_at_random_moments(tracer):
    kill_at_random_moments(tracer, kills=4, seed=1)


@pytest.mark.long
@pytest.mark.timeout(900)
@each_tracer
def test_killed_at_many_random_moments(tracer):
    kill_at_random_moments(tracer, kills=100, seed=2)


# A second tracer is refused only if the first has replaced all the instructions that it needs.
WORK_IS_PATCHED = "work_mix:entry: another tool has patched its code"
MALLOC_IS_PATCHED = "malloc:entry: another tool has patched its code"
HEAP_IS_TRACKED = "another `sonde leaks` is tracking process"
REFUSALS = {
    ("fastprobes", "fastprobes"): WORK_IS_PATCHED,
    ("fastprobes", "uprobes"): WORK_IS_PATCHED,
    ("fastprobes", "latency-fast"): WORK_IS_PATCHED,
    ("latency-fast", "latency-fast"): WORK_IS_PATCHED,
    ("latency-slow", "latency-slow"): WORK_IS_PATCHED,
    ("latency-fast", "uprobes"): WORK_IS_PATCHED,
    ("latency-fast", "fastprobes"): WORK_IS_PATCHED,
    ("leaks", "leaks"): HEAP_IS_TRACKED,
    ("php-leaks", "php-leaks"): HEAP_IS_TRACKED,
    ("leaks", "leaks-no-agent"): HEAP_IS_TRACKED,
    ("leaks", "malloc"): MALLOC_IS_PATCHED,
    ("leaks", "fast-malloc"): MALLOC_IS_PATCHED,
    ("fast-malloc", "leaks"): "another tool has patched malloc",
}


def without_plugin(words):
    """Whether that library is loaded is chance, and one probe there would be enough to start."""
    return [word.replace(IN_PLUGIN, "") for word in words]


def check_second(ended, first, second):
    refusal = REFUSALS.get((first, second))
    assert ended.returncode == (1 if refusal else 0), ended.stderr
    if refusal:
        assert refusal in ended.stderr
    elif first == "batches":  # it goes on with those of libc's functions that were not patched
        assert WORK_IS_PATCHED in ended.stderr
    else:
        assert "skipping" not in ended.stderr


@pytest.mark.parametrize("name", TRACERS)
def test_two_tracers_and_then_the_target_is_killed(name):
    tracer = TRACERS[name]
    with Target(tracer.target) as target, attached(tracer, target) as first:
        words = without_plugin(tracer.words)
        with Process(SONDE, *words, "--duration", "100ms", "-p", target.pid) as second:
            target.check()
            check_second(second.finish(), name, name)
        target.check()
        target.popen.kill()
        assert first.finish().returncode == 0


ALLOCATOR = "pid$target:libc:malloc:entry, pid$target:libc:free:entry, pid$target:libc:malloc:return { @ = count(); }"
RIVALS = {
    **NATIVE_TRACERS,
    "malloc": Tracer("native", ("-qn", ALLOCATOR)),
    "fast-malloc": Tracer("native", ("-x", "fastprobes", "-qn", ALLOCATOR)),
}
CLASHES = [
    ("leaks", "malloc"),
    ("leaks", "fast-malloc"),
    ("leaks", "leaks-no-agent"),
    ("fastprobes", "uprobes"),
    ("latency-fast", "uprobes"),
    ("latency-fast", "fastprobes"),
]


@pytest.mark.parametrize("first, second", [*CLASHES, *(pair[::-1] for pair in CLASHES)])
def test_two_ways_of_tracing_the_same_instructions(first, second):
    with Target("native") as target, attached(RIVALS[first], target) as earlier:
        with Process(SONDE, *without_plugin(talkative(RIVALS[second])), "-p", target.pid) as later:
            has_started = later.popen.stdout.read(1) != b""
            target.check()
            assert earlier.interrupt().returncode == 0
            target.check()
            ended = later.interrupt()
        assert has_started == ((first, second) not in REFUSALS), ended.stderr
        check_second(ended, first, second)
        target.check()
        wait_until(lambda: not target.changed_code(), timeout_s=10)


@pytest.mark.parametrize("tracer", NATIVE_TRACERS.values(), ids=NATIVE_TRACERS)
def test_the_target_execs(tracer):
    with Target("native") as target, attached(tracer, target) as process:
        target.check("exec")
        target.check()
        assert process.interrupt().returncode == 0
        target.check()
        wait_until(lambda: not target.changed_code(), timeout_s=10)


@pytest.mark.parametrize("fate", ["closed", "blocked"])
def test_output_that_nobody_reads(fate):
    with Target("native") as target:
        with Process(SONDE, "-qn", FLOOD, "-b", "64k", "-p", target.pid) as process:
            process.read_line()
            if fate == "closed":
                process.popen.stdout.close()
                assert process.popen.wait(30) >= 0
            else:
                # A check prints 11 kB at least. The pipe, the ring and the backlog hold 1.2 MB.
                for _ in range(150):
                    target.check()
                assert "drop" in process.interrupt().stderr
        target.check()
        wait_until(lambda: not target.changed_code(), timeout_s=10)
