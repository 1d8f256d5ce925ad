"""The ways of tracing that a workload (support/workload.py) is put through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from string import ascii_lowercase

from support.harness import run

# Probe descriptions or function names: the same each time, or drawn anew for each attach.
Names = Sequence[str] | Callable[[Random], Sequence[str]]
MOST_IN_A_GLOB = 150


@dataclass(frozen=True)
class Way:
    name: str
    words: Callable[[Random], Sequence[str]]
    saw_events: str  # matches sonde's output if it was more than a bystander


def draw(names: Names, chance: Random) -> Sequence[str]:
    return names(chance) if callable(names) else names


def script(name: str, descriptions: Names, *options: str, action: str = "") -> Way:
    """Counts the probes' firings, and does `action` at each."""

    def words(chance: Random) -> Sequence[str]:
        probes = ", ".join(draw(descriptions, chance))
        return (
            *("-q", *options, "-n", 'BEGIN { printf("live\\n"); }'),
            *("-n", f"{probes} {{ @firings = count(); {action} }}"),
            *("-n", 'END { printa("%@d firings\\n", @firings); }'),
        )

    return Way(name, words, r"[1-9]\d* firings")


def latency(name: str, functions: Names, *options: str) -> Way:
    return Way(name, lambda chance: ("latency", *options, *draw(functions, chance)), r"FUNCTION\n +[1-9]")


def slow_calls(name: str, functions: Names, *options: str) -> Way:
    """Some calls are left to the script, at times with their waits."""

    def words(chance: Random) -> Sequence[str]:
        more = chance.choice((("--stack",), ("--callees",)))
        return ("latency", "--slower-than", "5ms", *more, *options, *draw(functions, chance))

    return Way(name, words, r"[1-9]\d* calls? took less than")


def leaks(*options: str) -> Way:
    return Way(" ".join(("leaks", *options)), lambda _: ("leaks", *options), r"Outstanding after .*: [1-9]")


def php_leaks(name: str, *options: str) -> Way:
    """A pool is seldom in a request at the instant of a report, but its peak always has stacks."""
    words = ("leaks", "--heap", "managed", *options)
    return Way(name, lambda chance: (*words, *chance.choice(((), ("--peak",)))), r"(?s)PHP heap.* at /")


LEAKS = (
    leaks(),
    leaks("--sample-bytes", "4k"),
    leaks("--no-agent"),
    leaks("--holders", "--allow-pause"),
    Way("leaks --fds", lambda _: ("leaks", "--fds"), r"has [1-9]\d* open in all|Open at exit"),
)
PROFILE = Way("profile", lambda _: ("profile", "--hz", "999"), r": [1-9]\d* samples")


@cache
def functions_of(binary: Path) -> list[str]:
    """Those of its functions whose names need no quoting in a description."""
    tables = (run("nm", "--defined-only", *table, binary).stdout for table in ((), ("-D",)))
    rows = (line.split() for table in tables for line in table.splitlines())
    names = {row[2].split("@")[0] for row in rows if len(row) == 3 and row[1] in "TtW"}
    return sorted(name for name in names if name.replace(".", "_").isidentifier() and "." not in name[-5:])


def random_glob(names: Sequence[str], chance: Random) -> str:
    """The shortest ending of one of the names that not too many share. An ending cuts across subsystems."""
    name = chance.choice(names)
    for length in range(1, len(name) + 1):
        names = [other for other in names if other.endswith(name[-length:])]
        if len(names) <= MOST_IN_A_GLOB:
            break
    return f"*{name[-length:]}"


def native_ways(
    module: str, binary: Callable[[], Path], wide: Sequence[str], hot: Sequence[str]
) -> list[Way]:
    """
    Every way of tracing native code. `wide` and `hot` are MODULE:GLOB, for as many functions as is
    affordable and for a few that are surely called. Subsets are drawn from `binary`, which is `module`.
    """

    def subset(chance: Random) -> Sequence[str]:
        return [*hot, *(f"{module}:{random_glob(functions_of(binary()), chance)}" for _ in range(2))]

    def both_ends(functions: Names) -> Names:
        ends = ("entry", "return")
        return lambda chance: [f"pid$target:{name}:{end}" for name in draw(functions, chance) for end in ends]

    # A clause that takes a stack keeps its probe from moving, and execname from being batched.
    fast = ("-Z", "-x", "fastprobes")
    return [
        script("pid wide", both_ends(wide), "-Z"),
        script("pid subset", both_ends(subset), "-Z", action="@stacks[ustack(3)] = count();"),
        script("fastprobes wide", both_ends(wide), *fast),
        script("fastprobes subset", both_ends(subset), *fast, action="@[execname] = count();"),
        script("plockstat", ["plockstat$target:::"], "-Z"),
        latency("latency", subset),
        latency("latency --fast", subset, "--fast"),
        slow_calls("latency --fast --slower-than", subset, "--fast", "--show", "arg0"),
        *LEAKS,
        PROFILE,
    ]


def php_ways(hot: Sequence[str]) -> list[Way]:
    """Every way of tracing PHP code. `hot` names functions that are surely called, as `latency` does."""

    def subset(chance: Random) -> Sequence[str]:
        globs = (f"{chance.choice(ascii_lowercase)}*{chance.choice('denrst')}" for _ in range(20))
        return [f"php$target::{glob}:{chance.choice(('entry', 'return', ''))}" for glob in globs]

    def reading(*roots: str) -> str:
        steps = ("", "[0]", "[1][0]", '["content"]', "->tokens[3]", "->config->settings")
        paths = (root + step for root in roots for step in steps)
        return " ".join(f'@read = sum({path}["#type"] == "" ? 0 : strlen({path}));' for path in paths)

    own = ("function-*", "execute-*", "compile-file-*", "exception-*", "request-*", "error")
    return [
        script("php all", ["php$target:::entry", "php$target:::return", "php$target:::unwind"], "-Z"),
        script("php subset", subset, "-Z", action="@stacks[ustack(3)] = count();"),
        script("php DTrace probes", [f"php$target:::{name}" for name in own], "-Z"),
        script("php values", ["php$target:::entry"], "-Z", action=reading("receiver", "args[0]", "args[1]")),
        script("php results", ["php$target:::return"], "-Z", action=reading("retval")),
        latency("php latency", hot),
        latency("php latency --callees", hot, "--callees"),
        slow_calls("php latency --slower-than", hot, "--show", "args[0], receiver, retval"),
        Way("php leaks --holders", lambda _: ("leaks", "--heap", "managed", "--holders"), r"(?s)Holders:.* -> "),
        php_leaks("php leaks"),
        php_leaks("php leaks --sample", "--sample-bytes", "4k"),
    ]
