"""
Java programs as workloads. Each is a server, so that one warm JVM meets many attaches.

A method gets the same code whichever of its probes is enabled. So most ways enable only `unwind`,
which seldom fires, and the program stays fast enough for C2 to get to it.
"""

from __future__ import annotations

import re
import socket
import string
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from support.harness import CACHE, PROGRAMS, Word, make_once
from support.java_generator import generated_classes
from support.jvm import MODES, compile_java, compile_only, jdk
from support.tomcat import tomcat_arguments
from support.ways import PROFILE, Way, latency, script, slow_calls
from support.workload import Run, Workload, listens

TIMEOUT_S = 600
VALUES = {
    "entry": "strjoin(receiver, textof(args[0]))",
    "return": "args[1]",
    "unwind": "args[0]",
}
GENERATED_SEEDS = range(100, 104)
REQUESTS = (
    "GET /page HTTP/1.1\r\nHost: h\r\n\r\n",
    "GET /page HTTP/1.1\r\nHost: h\r\nRange: bytes=1-3\r\n\r\n",
    "GET /missing HTTP/1.1\r\nHost: h\r\nIf-Modified-Since: never\r\n\r\n",
    "POST /page HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
)
# Tomcat's parser throws at these, and then closes the connection.
BAD_REQUESTS = ("GET /%zz HTTP/1.1\r\nHost: h\r\n\r\n", "GET /a|b HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost: [\r\n\r\n")


@dataclass(frozen=True)
class JavaProgram:
    name: str
    arguments: Callable[[Run], Sequence[Word]]
    load: Callable[[Run], object]
    classes: str  # a glob for all of its own
    hot: str  # CLASS:METHOD that is surely called
    longest_stay_s: float


def exchange(run: Run, request: str) -> bytes:
    with socket.create_connection(("127.0.0.1", run.port), timeout=TIMEOUT_S) as client:
        client.sendall(request.encode())
        answer = client.makefile("rb").read()
    assert answer, "the JVM gave no answer"
    return answer


def serve(run: Run, library: Word, *job: Word) -> Sequence[Word]:
    return ("-cp", f"{compile_java(PROGRAMS / 'stress/Serve.java', options=('--release', '8'))}:{library}", "Serve", run.port, *job)


def ask(run: Run) -> bytes:
    return exchange(run, "?")


def xml_sources(package: str) -> Path:
    """Part of JDK 11's java.xml, which every later javac compiles too."""
    folder = CACHE / f"java-sources-{package or 'all'}"
    wanted = re.compile(rf"java\.xml/.*{package}/")

    def unpack() -> None:
        with zipfile.ZipFile(next(jdk(11).glob("**/src.zip"))) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if wanted.match(name)])

    return make_once(folder, unpack) / "java.xml"


def javac(name: str, package: str) -> JavaProgram:
    return JavaProgram(
        name, lambda run: serve(run, ".", "javac", xml_sources(package)), ask, "com.sun.tools.javac.*", "Attr:visitIf", 2
    )


def tomcat_load(run: Run) -> list[bytes]:
    answers = (exchange(run, "".join(REQUESTS) * 5 + bad) for bad in BAD_REQUESTS)
    # Times differ between runs, and a stack trace shows which frames the JVM has made for reflection.
    return [re.sub(rb"(Date|Last-Modified|ETag|Content-Length): .*|(?s:<pre>.*</pre>)", b"", answer) for answer in answers]


def sources_of_jdk_8() -> Path:
    folder = CACHE / "java-sources-8"

    def unpack() -> None:
        with zipfile.ZipFile(next(jdk(8).glob("**/src.zip"))) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if "/bcel/" in name])

    return make_once(folder, unpack)


JAVAC = javac("javac", "bcel")  # 46,000 lines
JAVAC_8 = replace(JAVAC, arguments=lambda run: serve(run, ".", "javac", sources_of_jdk_8()))
LARGE_JAVAC = javac("javac large", "")  # 555,000
H2 = JavaProgram("h2", lambda run: serve(run, "/usr/share/java/h2.jar", "h2"), ask, "org.h2.*", "JdbcStatement:execute", 1)
TOMCAT = JavaProgram(
    "tomcat", lambda run: tomcat_arguments(run.folder, run.port), tomcat_load, "org.apache.*", "CoyoteAdapter:service", 1
)
GENERATED = JavaProgram(
    "generated",
    lambda run: serve(
        run, generated_classes(GENERATED_SEEDS), "generated", ",".join(f"Generated{seed}" for seed in GENERATED_SEEDS)
    ),
    ask,
    "Generated*",
    "Generated*:run",
    0.5,
)


def java_ways(program: JavaProgram) -> list[Way]:
    def some_names(chance: Random, most: int) -> str:
        """A glob for methods, by their last character."""
        endings = string.ascii_lowercase + string.digits
        return f"*[{''.join(chance.sample(endings, chance.randint(2, most)))}]"

    def subset(classes: str, probe: str, most: int) -> Callable[[Random], Sequence[str]]:
        return lambda chance: (hot, f"java$target:{classes}:{some_names(chance, most)}:{probe}")

    hot = f"java$target:{program.hot}:entry"
    def values(name: str, probe: str, what: str) -> Way:
        """The agent reads them all, though no clause goes on to. So none faults for a method that lacks one."""
        some, surely_has_them = subset(program.classes, probe, 3), f"java$target:java.lang.Thread:?etName:{probe}"
        return script(name, lambda chance: (*some(chance), surely_has_them), "-Z", action=f"if (pid == 0) trace({what});")

    return [
        script("java all", (hot, f"java$target:{program.classes}::unwind"), "-Z"),
        script("java all with the JDK", (hot, "java$target:::unwind"), "-Z"),
        script("java subset", subset(program.classes, "unwind", 24), "-Z", action="@stacks[ustack(4)] = count();"),
        script("java subset with the JDK", subset("", "unwind", 24), "-Z"),
        latency("java latency", lambda chance: (f"{program.classes}.{some_names(chance, 8)}", program.hot.replace(":", "."))),
        latency("java values by", lambda chance: (f"{program.classes}.{some_names(chance, 12)}",), "--by", "args[0]"),
        *(values(f"java values at {probe}", probe, what) for probe, what in VALUES.items()),
        slow_calls("java values of slow calls", lambda chance: (f"{program.classes}.{some_names(chance, 12)}",), "--show", "args[0]"),
        latency("java waits breakdown", (program.hot.replace(":", "."),), "--breakdown", "--overrides"),
        Way("java waits allocations", lambda _: ("profile", "--alloc"), r": [1-9].* allocated"),
        Way("java exact profile", lambda _: ("profile", "--exact", "--hz", "997"), PROFILE.saw_events),
        PROFILE,
    ]


SAW_SAMPLES = r"after .*: about [1-9]|another [1-9].* is too new"
JAVA_HEAP_WAYS = (
    Way("java leaks", lambda _: ("leaks",), SAW_SAMPLES),
    Way("java leaks densely", lambda _: ("leaks", "--heap", "managed", "--sample-bytes", "4k"), SAW_SAMPLES),
    Way("java leaks --holders", lambda _: ("leaks", "--holders", "--allow-pause"), r"(?s)Java heap.*Holders:.* -> "),
)


def java_workload(program: JavaProgram, release: int, mode: str) -> Workload:
    scaling = ("-XX:CompileThresholdScaling=0.2",) if release > 8 else ()
    options = (*MODES[mode], *(compile_only(program.classes) if mode == "Xcomp" else ()), *scaling)
    return Workload(
        f"{program.name} {release} {mode}",
        lambda run: (jdk(release) / "bin/java", "-Xmx1g", "-XX:-UsePerfData", *options, *program.arguments(run)),
        [*java_ways(program), *(JAVA_HEAP_WAYS if release > 8 else ())],
        load=program.load,
        is_ready=listens,
        longest_stay_s=program.longest_stay_s,
        timeout_s=TIMEOUT_S,
    )
