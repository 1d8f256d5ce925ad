"""The files that a user names: inputs without an end, and outputs behind links."""

import os
import signal
from pathlib import Path

import pytest
from support.harness import SONDE, Process, run, sonde, wait_until

STRANGER = 4321
WRITERS = {
    "script": lambda path: ("-qn", 'BEGIN { printf("x"); exit(0); }', "-o", path),
    "freopen": lambda path: ("-qwn", f'BEGIN {{ freopen("{path}"); printf("x"); exit(0); }}'),
    "diff": lambda path: ("diff", "/dev/null", "/dev/null", "-o", path),
    "page": lambda path: ("diff", "/dev/null", "/dev/null", "--flamegraph", path),
    "leaks": lambda path: ("leaks", "-c", "true", "--flamegraph", path),
    "pprof": lambda path: ("profile", "-c", "true", "--pprof", path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_goes_through_another_users_link(tmp_path, writer):
    (tmp_path / "precious").write_text("kept")
    for name, target in ("file", "precious"), ("folder", "."), ("dangling", "new"):
        (tmp_path / name).symlink_to(target)
        os.lchown(tmp_path / name, STRANGER, STRANGER)
    (tmp_path / "own").symlink_to(tmp_path / "file")
    for path in ("file", "folder/precious", "dangling", "own"):
        result = sonde(*WRITERS[writer](path), cwd=tmp_path, status=None)
        assert f"is a link that user {STRANGER} owns" in result.stderr
    assert (tmp_path / "precious").read_text() == "kept" and not (tmp_path / "new").exists()


def test_no_output_goes_through_a_hard_link_in_a_shared_folder(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o1777)
    os.link(tmp_path / "precious", tmp_path / "shared/out")
    assert "hard link" in sonde(*WRITERS["diff"](tmp_path / "shared/out"), status=1).stderr
    assert (tmp_path / "precious").read_text() == "kept"


def test_ones_own_links_are_followed(tmp_path):
    (tmp_path / "folder").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to("folder/real")
    (tmp_path / "loop").symlink_to("loop")
    sonde(*WRITERS["script"]("folder//./link"), cwd=tmp_path)
    assert (tmp_path / "real").read_text() == "x\n"
    assert sonde(*WRITERS["script"]("/dev/stdout")).stdout == "x\n"
    assert "Too many levels" in sonde(*WRITERS["diff"](tmp_path / "loop"), status=1).stderr


@pytest.mark.parametrize(
    "command, limit",
    [
        ("{sonde} diff /dev/zero /dev/null", "1 MiB"),
        ("cat /dev/zero | {sonde} diff /dev/null /dev/stdin", "256 MiB"),
        ("truncate -s 2G huge; {sonde} diff huge huge", "1024 MiB"),
        ("{sonde} -s /dev/zero", "4 MiB"),
        ("yes | {sonde} -s -", "4 MiB"),
        ("ln -s /dev/zero a.d; {sonde} -L . -n 'BEGIN {{ trace(curpsinfo); }}'", "4 MiB"),
    ],
)
def test_endless_input_is_refused(tmp_path, command, limit):
    shell = ("prlimit", f"--as={1 << 30}", "sh", "-c", command.format(sonde=SONDE))
    assert f"larger than the limit of {limit}" in run(*shell, cwd=tmp_path, status=1).stderr


def test_an_endless_header_is_refused(tmp_path):
    (tmp_path / "a.d").write_text('#include "/dev/zero"\n')
    stderr = run("prlimit", f"--as={2 << 30}", SONDE, "-Cs", tmp_path / "a.d", status=1).stderr
    assert int(stderr.split("out of memory allocating ")[1].split()[0]) < 1 << 30


@pytest.mark.parametrize("command", [("leaks",), ("latency", "main")])
@pytest.mark.parametrize("interval", ["1ns", "0.1ns", "999us"])
def test_an_interval_has_a_floor(command, interval):
    assert "1ms or more" in sonde(*command, "-c", "true", "--interval", interval, status=2).stderr


@pytest.mark.parametrize("arguments", [("-s", "fifo"), ("-n", "BEGIN", "-o", "fifo")])
def test_sigterm_ends_the_wait_for_a_fifo(tmp_path, arguments):
    os.mkfifo(tmp_path / "fifo")
    with Process(SONDE, *arguments, cwd=tmp_path) as waiting:
        wait_until(lambda: "poll" in Path(f"/proc/{waiting.pid}/wchan").read_text())
        waiting.popen.send_signal(signal.SIGTERM)
        assert "Interrupted" in waiting.finish().stderr


def test_fifos_are_read_and_written(tmp_path):
    shell = f"""mkfifo in out; {SONDE} -qs in -o out &
                sleep 0.1; echo 'BEGIN {{ printf("x"); exit(0); }}' > in & cat out; wait"""
    assert run("sh", "-c", shell, cwd=tmp_path).stdout == "x\n"
