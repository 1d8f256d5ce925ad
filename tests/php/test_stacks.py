"""PHP frames in ustack()."""

import re
import shlex

import pytest
from support.harness import sonde
from support.php import DEBIAN, OPCACHE, SCRIPTS, VERSIONS, php

SCRIPT = SCRIPTS / "stacks.php"


def stacks(description, version, *settings, argument=""):
    """The stacks with their counts, the commonest first."""
    command = shlex.join([*php(version, *settings), str(SCRIPT), argument])
    output = sonde("-qn", f"{description} {{ @[ustack(100)] = count(); }}", "-c", command).stdout
    blocks = [[line.strip() for line in block.splitlines()] for block in output.strip().split("\n\n")]
    return [(block[:-1], int(block[-1])) for block in reversed(blocks)]


def outline(frames):
    """PHP's frames, and the interpreter's between them."""
    kept = (f.replace(str(SCRIPT), "") for f in frames if "`" not in f or "`execute_ex+" in f)
    return ["execute_ex" if "`" in f else re.sub(r".*\{closure.*\}", "{closure}", f) for f in kept]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "description", ["syscall::*nanosleep:entry /pid == $target/", "pid$target:libc:*nanosleep:entry"]
)
def test_frames_are_in_place_among_native_ones(description, version):
    frames, count = stacks(description, version, *OPCACHE)[0]
    assert count == 3
    assert outline(frames) == [
        "usleep",
        "{closure} (:9)",
        "execute_ex",
        "array_map",
        "App\\Mailer::send (:10)" if version in ("7.4", "8.0", "8.1") else "App\\Mailer::send (:8)",
        "{main} (:23)",
        "execute_ex",
    ]


def test_a_php_probes_stack_starts_in_its_function():
    frames, _ = stacks("php$target:App\\Mailer:send:entry", DEBIAN)[0]
    assert outline(frames)[:2] == ["App\\Mailer::send (:8)", "{main} (:23)"]
    assert "sonde" not in " ".join(frames[:3]).replace(str(SCRIPT), "")
    assert frames.index(f"{{main}} ({SCRIPT}:23)") < 4


@pytest.mark.parametrize("version", [DEBIAN, "8.5"])
def test_a_sample_has_the_line_that_is_running(version):
    samples = stacks("profile-997 /pid == $target/", version, argument="spin")
    lines = [(f, count) for frames, count in samples for f in frames if f.startswith("App\\spin")]
    on_the_loop = sum(count for frame, count in lines if frame.endswith(":16)"))
    assert on_the_loop >= 0.95 * sum(count for _, count in lines) > 0


def test_frames_are_whole_under_the_jit():
    jit = ("opcache.jit=tracing", "opcache.jit_buffer_size=16M")
    samples = stacks("profile-997 /pid == $target/", DEBIAN, *OPCACHE, *jit, argument="spin")
    assert any(
        [f.split()[0] for f in outline(frames) if f != "execute_ex"] == ["App\\spin", "{main}"]
        for frames, _ in samples
    )
