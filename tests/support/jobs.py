"""Programs that run to their end, as workloads."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from support import harness
from support.comparison import SEED
from support.harness import BUILD, PROGRAMS, Word, make_once, program
from support.php import DEBIAN, jit, php
from support.ways import native_ways, php_ways, script
from support.workload import Run, Workload, has_printed

PYTHON = Path("/usr/bin/python3")
AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@localhost")


def digest_of_output(run: Run) -> str:
    assert has_printed(run)
    return hashlib.sha1((run.folder / "stdout").read_bytes()).hexdigest()


def cpython_suite(first: int, step: int) -> Workload:
    """One in every `step` of its tests of signals, sockets, subprocesses and threads."""
    return Workload(
        "cpython",
        lambda _: (PYTHON, "-I", PROGRAMS / "stress/cpython_suite.py", SEED, first, step),
        [
            *native_ways(
                "a.out",
                lambda: PYTHON,
                wide=["a.out:Py[EOS]*_[A-F]*", "libc:[p-s]*[a-k]"],
                hot=["libc:write", "libc:sigaction"],
            ),
            script("USDT", ["python$target:::gc-*", "python$target:::audit", "python$target:::import-*"]),
            script("fast USDT", [f"python$target:::{name}*" for name in ("gc", "au", "im")], "-x", "fastprobes"),
        ],
        is_ready=has_printed,
        timeout_s=300,
    )


def blocked_calls() -> Path:
    return program("blocked_calls.c")


def verdicts(run: Run) -> list[str]:
    ready, *lines = run.text("stdout").splitlines()
    assert len(lines) == int(ready.split()[1]) and all(line.endswith(" ok") for line in lines), lines
    return sorted(lines)


BLOCKED_CALLS = Workload(
    "blocked calls",
    lambda _: (blocked_calls(), "paced"),
    native_ways("a.out", blocked_calls, wide=["a.out:", "libc:[e-w]*[a-t]"], hot=["a.out:traced"]),
    result=verdicts,
    is_ready=has_printed,
)


def gofmt() -> Path:
    """Linked with libc, as most Go servers are, so that it has an allocator for `leaks`."""
    path = BUILD / "programs/gofmt"
    build = ("go", "build", "-ldflags=-linkmode=external", "-o", path, "cmd/gofmt")
    return make_once(path, lambda: harness.run(*build, timeout_s=300))


def gofmt_command(_: Run) -> Sequence[Word]:
    sources = Path(harness.run("go", "env", "GOROOT").stdout.strip()) / "src"
    return (gofmt(), "-s", *sorted(sources.glob("net/http/*.go")), *sorted(sources.glob("go/types/*.go")))


GOFMT = Workload(
    "gofmt",
    gofmt_command,
    native_ways(
        "a.out", gofmt, wide=["a.out:runtime.*"], hot=["a.out:runtime.newstack", "a.out:runtime.sigtramp*"]
    ),
    result=digest_of_output,
)


def make_repository(path: Path) -> None:
    shutil.copytree(next(Path("/usr/lib").glob("python3.*/asyncio")), path, dirs_exist_ok=True)
    for words in (("init",), ("add", "*.py"), ("commit", "-mfirst"), ("gc",)):
        harness.run("git", "-C", path, *AUTHOR, *words)


def git_command(_: Run) -> Sequence[Word]:
    """Its threads inflate objects, and match them with code that PCRE generates."""
    path = BUILD / "programs/repository"
    make_once(path, lambda: make_repository(path))
    return ("git", "-C", path, "grep", "--threads=3", "-cP", r"(\w+)\W+\1\b", *["HEAD"] * 60)


GIT = Workload(
    "git",
    git_command,
    native_ways(
        "libc",
        lambda: next(Path("/usr/lib").glob("*-linux-gnu/libc.so.6")),
        wide=["libz:", "libc:pthread_*", "libc:[a-f]*"],
        hot=["libz:inflate", "libc:malloc"],
    ),
    result=digest_of_output,
    is_ready=has_printed,
)


def phpcs_command(version: str, *settings: str) -> Sequence[Word]:
    """PHP_CodeSniffer criticises some of its own source."""
    needed = ("ctype", "tokenizer", "xml", "simplexml", "xmlwriter")  # built into conda-forge's
    extensions = (f"extension={name}" for name in needed if version == DEBIAN)
    kinds = ("errors", "warnings")
    ignored = (word for kind in kinds for word in ("--runtime-set", f"ignore_{kind}_on_exit", "1"))
    options = ("-p", "--standard=PSR12", "--report=csv", *ignored)
    sources = (f"/usr/share/php/PHP/CodeSniffer/src/{name}" for name in ("Reports", "Files", "Util"))
    return (*php(version, *extensions, *settings, "include_path=/usr/share/php"), "/usr/bin/phpcs", *options, *sources)


PHPCS = Workload(
    "phpcs",
    lambda _: phpcs_command(DEBIAN),
    php_ways(hot=["strtolower", "PHP_CodeSniffer\\Files\\File::*"]),
    result=lambda run: [line for line in run.text("stdout").splitlines() if not line.startswith("Time:")],
    is_ready=has_printed,
)
PHPCS_7_4 = replace(PHPCS, name="phpcs-7.4", command=lambda _: phpcs_command("7.4"))
PHPCS_TRACES = replace(PHPCS, name="phpcs-tracing-jit", command=lambda _: phpcs_command(DEBIAN, *jit("tracing")))
PHPCS_FUNCTIONS = replace(
    PHPCS, name="phpcs-function-jit", command=lambda _: phpcs_command(DEBIAN, *jit("function"))
)
