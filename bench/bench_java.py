"""
What tracing one small Java method costs that method, and the code that is not traced. Each way has
a JVM of its own, and they work in turn.
"""

from __future__ import annotations

import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from measuring import Row, Rounds, in_turn, less
from peers import bpftrace
from support.harness import SONDE, Process, tracing
from support.jvm import DEBIAN_RELEASE, Jvm, classes, compile_java, jdk

SOURCES = sorted((Path(__file__).resolve().parent / "programs" / "java").glob("*.java"))
ASM = tuple(
    f"--add-exports=java.base/jdk.internal.org.objectweb.asm{part}=ALL-UNNAMED"
    for part in ("", ".commons")
)
ROUNDS = 41
BATCH = 100_000
MEASURING_MS = 25
WARMING_MS = 1000
SCRIPT = """
    java$target:Cost:traced:entry { self->start = timestamp; }
    java$target:Cost:traced:return /self->start/ {
        @times = quantize(timestamp - self->start); @calls = count(); self->start = 0;
    }
    END { printa("%@d", @calls); trunc(@times); }"""
# The JVM's probes fire for every method, so the program has to pick by name.
PEER_SCRIPT = """
    usdt:LIBRARY:hotspot:method__entry /arg4 == 6 && str(arg3, 7) == "traced"/ {
        @start[tid] = nsecs;
    }
    usdt:LIBRARY:hotspot:method__return /arg4 == 6 && str(arg3, 7) == "traced" && @start[tid]/ {
        @times = hist(nsecs - @start[tid]); @start[tid] = 0;
    }
    interval:ms:100 /!@live/ { @live = 1; printf("live\\n"); }"""


def start_jvm(*options: str) -> Jvm:
    path = f"{classes()}:{compile_java(*SOURCES, options=ASM)}"
    return Jvm(DEBIAN_RELEASE, "-cp", path, *options)


@contextmanager
def timed(method: str, *options: str) -> Iterator[Jvm]:
    with start_jvm() as jvm, Process(SONDE, "latency", "--json", "-p", jvm.pid, *options, method) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield jvm
        rows = json.loads(tracer.interrupt().stdout)["functions"]
        assert sum(row["calls"] + row["faster"] for row in rows) == int(jvm.call("Cost takeCalls"))


@contextmanager
def scripted() -> Iterator[Jvm]:
    with start_jvm() as jvm, tracing(SCRIPT, "-p", jvm.pid) as tracer:
        yield jvm
        assert int(tracer.interrupt().stdout) == int(jvm.call("Cost takeCalls"))


@contextmanager
def rewritten() -> Iterator[Jvm]:
    with tempfile.NamedTemporaryFile(suffix=".jar") as jar:
        with zipfile.ZipFile(jar.name, "w") as archive:
            archive.writestr("META-INF/MANIFEST.MF", "Premain-Class: TimingAgent\n")
        with start_jvm(f"-javaagent:{jar.name}", *ASM) as jvm:
            yield jvm
            assert jvm.call("TimingAgent calls") == jvm.call("Cost takeCalls")


@contextmanager
def with_method_probes() -> Iterator[Jvm]:
    script = PEER_SCRIPT.replace("LIBRARY", str(jdk(DEBIAN_RELEASE) / "lib/server/libjvm.so"))
    with start_jvm("-XX:+DTraceMethodProbes") as jvm:
        for work in ("traced", "untraced"):  # compiled before each call costs a trap
            call_ns(jvm, work, 200, WARMING_MS)
        with Process(*bpftrace().command, "-B", "none", "-p", jvm.pid, "-e", script) as tracer:
            tracer.wait_for("live")
            yield jvm
            assert "@times" in tracer.interrupt().stdout


@contextmanager
def left_by_sonde() -> Iterator[Jvm]:
    with start_jvm() as jvm:
        with tracing(SCRIPT, "-p", jvm.pid) as tracer:
            call_ns(jvm, "traced", 2000, WARMING_MS)
            tracer.interrupt()
        yield jvm


def call_ns(jvm: Jvm, work: str, batch: int, milliseconds: int = MEASURING_MS) -> float:
    return float(jvm.call(f"Cost {work}Ns {batch} {milliseconds}"))


def costs(work: str, *ways: tuple[Jvm, int]) -> list[Rounds]:
    """Each way is a JVM and the calls in its batches."""
    for jvm, batch in ways:
        call_ns(jvm, work, batch, WARMING_MS)
    return in_turn(ROUNDS, *(partial(call_ns, jvm, work, batch) for jvm, batch in ways))


def measure() -> Iterator[Row]:
    with ExitStack() as stack:
        enter = stack.enter_context
        untouched, left, in_latency = enter(start_jvm()), enter(left_by_sonde()), enter(timed("Cost.traced"))
        in_script, by_flag = enter(scripted()), (enter(with_method_probes()), 200)
        quick = [(jvm, BATCH) for jvm in (untouched, left, in_latency, enter(rewritten()))]
        alone, after, *traced = costs("traced", *quick, (in_script, 10_000), by_flag)
        plain, beside_latency, beside_script, beside_flag = costs(
            "untraced", *((jvm, BATCH) for jvm in (untouched, in_latency, in_script)), by_flag
        )
    latency, agent, script, flagged = (less(each, alone) for each in traced)
    flag = f"-XX:+DTraceMethodProbes and {bpftrace().name}"
    yield Row("Java: added to a call by `sonde latency`", "ns", latency, "a bytecode agent", agent, 1)
    yield Row("Java: added to a call by a D script", "ns", script, flag, flagged, 20)
    yield Row("Java: untraced code under `sonde latency`", "ns", beside_latency, "no tracer", plain, 0.98)
    yield Row("Java: untraced code under a D script", "ns", beside_script, flag, beside_flag, 1)
    yield Row("Java: the method after sonde has left", "ns", after, "never traced", alone, 0.98)
