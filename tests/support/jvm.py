"""JDKs, and JVMs that do what a test tells them (tests/programs/java/Driver.java)."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from support.harness import BUILD, PROGRAMS, Process, Word, conda, make_once, program, run, tracing

DEBIAN_RELEASE = 17
RELEASES = (17, 21, 25)
ALL_RELEASES = (8, 11, *RELEASES)
# Keeps a JVM's start short, and its files out of /tmp.
MODEST = ("-Xmx128m", "-XX:-UsePerfData")
RUN_ON_JDK_8 = ("Archived", "Calls", "Checksums", "Driver", "Natives", "Split", "Stacks", "Warm")
# Ways to run the JIT. The last reorders C2's work at random, and inlines everything late.
MODES = {
    "tiered": (),
    "Xcomp": ("-Xcomp",),
    "C2": ("-XX:-TieredCompilation",),
    "stress": (
        *("-XX:+UnlockDiagnosticVMOptions", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:-TieredCompilation"),
        *(f"-XX:+Stress{part}" for part in ("LCM", "GCM", "IGVN", "CCP", "MacroExpansion", "IncrementalInlining")),
        *("-XX:+StressUnstableIfTraps", "-XX:+AlwaysIncrementalInline", "-XX:FreqInlineSize=1000"),
    ),
}


def compile_only(*class_patterns: str) -> tuple[str, ...]:
    """Options that leave other classes to the interpreter."""
    return ("-XX:CompileCommand=quiet", *(f"-XX:CompileCommand=compileonly,{name}::*" for name in class_patterns))


def jdk(release: int) -> Path:
    """The folder that holds bin/java."""
    if release == DEBIAN_RELEASE:
        return next(Path("/usr/lib/jvm").glob(f"java-{release}-openjdk-*"))
    return conda(f"openjdk={release}")


def compile_java(*sources: Path, options: tuple[str, ...] = ("--release", "11")) -> Path:
    """A folder of classes. By default JDK 11 and later can run them."""
    digest = hashlib.sha1(b"".join(source.read_bytes() for source in sources) + repr(options).encode()).hexdigest()
    folder = BUILD / "programs" / f"java-{digest[:12]}"
    javac: tuple[Word, ...] = (jdk(DEBIAN_RELEASE) / "bin/javac", "-J-XX:TieredStopAtLevel=1", *options)
    return make_once(folder, lambda: run(*javac, "-d", folder, *sources))


def classes(release: int = DEBIAN_RELEASE) -> Path:
    sources = sorted((PROGRAMS / "java").glob("*.java"))
    if release == 8:
        return compile_java(*(source for source in sources if source.stem in RUN_ON_JDK_8), options=("--release", "8"))
    return compile_java(*sources)


def java_command(release: int, *options: Word) -> list[Word]:
    natives = program("java/natives.c", "-shared", "-fPIC", name="libnatives.so")
    java = jdk(release) / "bin/java"
    return [java, *MODEST, f"-Dnatives={natives}", "-cp", classes(release), *options]


class Jvm(Process):
    """A started JVM. `prefix` is a command that runs it, such as setpriv."""

    def __init__(
        self, release: int = DEBIAN_RELEASE, *options: Word, prefix: tuple[Word, ...] = (), **rest: Any
    ) -> None:
        super().__init__(*prefix, *java_command(release, *options), "Driver", **rest)

    def __enter__(self) -> Jvm:
        try:
            self.wait_for("ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        Path(f"/tmp/.java_pid{self.pid}").unlink(missing_ok=True)

    def call(self, command: str, timeout_s: float = 600) -> str:
        self.send(command)
        return self.read_line(timeout_s=timeout_s)

    def threads(self) -> int:
        return len(list(Path(f"/proc/{self.pid}/task").iterdir()))

    def maps(self) -> str:
        return Path(f"/proc/{self.pid}/maps").read_text(encoding="utf-8")


def count_script(*descriptions: str) -> str:
    """Counts each probe of the methods, for counts()."""
    probes = ", ".join(f"java$target:{description}" for description in descriptions)
    return (
        f"{probes} {{ @[probemod, probefunc, probename] = count(); }}"
        'END { printa("%s.%s:%s %@d\\n", @); }'
    )


def counts(output: str) -> dict[str, int]:
    rows = (line.rsplit(" ", 1) for line in output.splitlines() if line)
    return {name: int(count) for name, count in rows}


def paired(name: str, calls: int, unwound: int = 0) -> dict[str, int]:
    """What counts() gives for a method's three probes."""
    rows = {f"{name}:entry": calls, f"{name}:return": calls, f"{name}:unwind": unwound}
    return {probe: count for probe, count in rows.items() if count}


def mixed_counts(calls: int) -> dict[str, int]:
    """What counts() gives for Calls.Traced under `Calls mixed`."""
    expected = paired("Calls$Traced.looping", 10) | paired("Calls$Traced.recursive", 3 * calls)
    for method in ("<init>", "getter", "tiny", "handled", "locked", "half", "trapping"):
        expected |= paired(f"Calls$Traced.{method}", calls)
    expected |= paired("Calls$Traced.fails", calls, calls // 4)
    return expected | paired("Calls$Traced.passesOn", calls, calls // 2)


def traced_counts(jvm: Jvm, command: str, *descriptions: str, answer: str | None = None) -> dict[str, int]:
    """Attach, have the JVM run a command, which must give `answer` if there is one, and detach."""
    with tracing(count_script(*descriptions), "-p", jvm.pid) as tracer:
        given = jvm.call(command)
        result = tracer.interrupt()
    assert given != "wrong" and answer in (None, given), f"{command} gave {given}, not {answer}"
    assert (result.returncode, result.stderr) == (0, "")
    return counts(result.stdout)
