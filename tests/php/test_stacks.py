"""PHP frames in ustack()."""

import re
import shlex
from urllib.request import ProxyHandler, build_opener

import pytest
from support.harness import SONDE, Process, sonde, wait_until
from support.loopback import free_port, is_listening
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


LOOKS = """syscall::readlink:entry /progenyof($target) && dirname(copyinstr(arg0)) == "/absent"/
           { printf("%s", basename(copyinstr(arg0))); ustack(20); }"""


def check_looks(output):
    """Returns the frames that reusing.php said to expect."""
    looks = re.findall(r"^(\S+@\d+)$.*?^ *look \(.*?^ *([^ `\n]+) \([^\n]*:(\d+)\)$", output, re.M | re.S)
    expected = [each for each, _, _ in looks]
    assert [re.sub(r"\{closure.*", "{closure}", name) + f"@{line}" for _, name, line in looks] == expected
    return expected


@pytest.mark.parametrize("version", VERSIONS)
def test_a_commands_names_are_right_where_addresses_are_reused(version, tmp_path):
    command = shlex.join([*php(version), str(SCRIPTS / "reusing.php"), str(tmp_path)])
    looks = check_looks(sonde("-qn", LOOKS, "-c", command).stdout)
    assert len(looks) == 24 or (len(looks) == 16 and version != DEBIAN)  # not all can fork


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("settings", [("opcache.enable=0",), OPCACHE], ids=["plain", "opcache"])
def test_a_servers_names_are_right_where_addresses_are_reused(settings, version, tmp_path):
    port = free_port()
    with Process(*php(version, *settings), "-S", f"127.0.0.1:{port}", "-t", tmp_path, SCRIPTS / "reusing.php") as server:
        wait_until(lambda: is_listening(port))
        with Process(SONDE, "-qn", 'BEGIN { printf("live\\n"); }' + LOOKS, "-p", server.pid) as tracer:
            tracer.wait_for("live")
            for number in range(1, 7):
                build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/?number={number}").read()
            assert len(check_looks(tracer.interrupt().stdout)) == 12


def test_many_new_functions_in_one_stack_have_names(tmp_path):
    """The scheduler's probes run with interrupts off, as samples do."""
    functions = "".join(f"function f{n}() {{ f{n + 1}(); }}" for n in range(60))
    (tmp_path / "deep.php").write_text(f"<?php {functions} function f60() {{ usleep(20000); }} f0();")
    script = "sched:::off-cpu /pid == $target/ { @[ustack(100)] = count(); }"
    output = sonde("-qn", script, "-c", f"php -n {tmp_path}/deep.php").stdout
    assert set(re.findall(r"^ *f(\d+) ", output, re.M)) == set(map(str, range(61)))
