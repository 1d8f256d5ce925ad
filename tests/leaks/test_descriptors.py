"""`sonde leaks --fds`."""

import os
import re
import sys
import time

import pytest

from support.harness import PROGRAMS, Process, run, sonde
from support.leak_reports import attached, built, last_report, report_of

LINES = (PROGRAMS / "leaks/descriptors.c").read_text().splitlines()
PLANTED = {
    "open": (1, "file", "/etc/passwd"),
    **{name: (1, "file", "/dev/null") for name in ("dup", "dup2", "dup3", "fcntl", "over")},
    "pipe": (2, "pipe", r"pipe:\[\d+\]"),
    "socketpair": (2, "Unix socket", "not connected, or to a peer without a name"),
    **{name: (1, name, "anon_inode:.*") for name in ("eventfd", "timerfd", "inotify", "signalfd")},
    "epoll": (1, "eventpoll", "anon_inode:.*"),
    "clone3": (1, "pidfd", ".*pidfd.*"),
    "memfd": (1, "memfd", "/memfd:kept.*"),
    "ioctl": (1, "namespace", r"user:\[\d+\]"),
    "listener": (1, "TCP socket", r"listening on 127.0.0.1:\d+"),
    "client": (1, "TCP socket", r"to 127.0.0.1:\d+, ESTABLISHED"),
    "accepted": (1, "TCP socket", r"from 127.0.0.1 to 127.0.0.1:\d+, ESTABLISHED"),
    # Without the kernel's unix_diag, the peer is not known.
    "unix_client": (1, "Unix socket", r"to @descriptors-\d+" if os.path.exists("/sys/module/unix_diag") else ".*"),
    "unix_accepted": (1, "Unix socket", r"at @descriptors-\d+"),
    "recvmsg": (3, "file", "/dev/null"),
    "recvmmsg": (6, "file", "/dev/null"),
    "thread": (1, "file", "/dev/zero"),
}


def by_mark(report):
    """Every stack must come from a marked line."""
    found = {}
    for stack in report["stacks"]:
        line = next(frame["line"] for frame in stack["frames"] if (frame["file"] or "").endswith("descriptors.c"))
        mark = re.search(r"leak (\w+)", LINES[line - 1])[1]
        assert found.setdefault(mark, stack) is stack
    return found


def check_planted(stacks, planted):
    assert {name: (stack["descriptors"], stack["type"]) for name, stack in stacks.items()} == {
        name: row[:2] for name, row in planted.items()
    }
    for name, stack in stacks.items():
        assert all(re.fullmatch(planted[name][2], each["name"]) for each in stack["names"]), stack["names"]


def test_every_way_to_get_and_lose_a_descriptor():
    report = report_of(built("descriptors.c"), "--fds", "--error-exitcode", 7, status=7)
    stacks = by_mark(report)
    check_planted(stacks, PLANTED | {"exec": (1, "file", "/dev/full")})
    assert stacks["exec"]["pids"] != stacks["open"]["pids"]
    assert report["lost"]["descriptors"] == report["descriptors"]
    assert report["drops"] == {"stacks": 0, "threads": 1, "processes": 0}


def test_a_running_process_agrees_with_proc_and_has_verdicts():
    with Process(built("descriptors.c"), "serve") as server:
        server.wait_for("ready")
        before = set(os.listdir(f"/proc/{server.pid}/fd"))
        with attached(server.pid, "--fds") as tracker:
            for _ in range(requests := 200):
                server.send("")
                server.wait_for("ready")
                time.sleep(0.01)
            after = set(os.listdir(f"/proc/{server.pid}/fd"))
            report = last_report(tracker.interrupt().stdout)
    stacks = by_mark(report)
    check_planted(stacks, PLANTED | {"request": (requests, "file", "/dev/null"), "pool": (8, "file", "/dev/zero")})
    assert (stacks["request"]["verdict"], stacks["pool"]["verdict"]) == ("growing", "steady")
    assert stacks["request"]["oldest_ns"] > stacks["pool"]["oldest_ns"]
    assert report["descriptors"] == len(after - before)
    assert report["fullest"]["open"] == len(after)


def test_one_that_no_call_returned_is_counted_without_a_stack():
    command = (built("descriptors.c"), "ring")
    if run(*command, status=None).returncode == 3:
        pytest.skip("io_uring is not allowed")
    report = report_of("%s %s" % command, "--fds")
    assert [(stack["frames"], stack["names"][0]["name"]) for stack in report["stacks"]] == [([], "/dev/null")]
    assert report["drops"]["stacks"] == 1


def test_python_lines_and_accepted_leaks(tmp_path):
    script, saved, rules = tmp_path / "keep.py", tmp_path / "saved.json", tmp_path / "rules"
    odd = tmp_path / "a\x1b[2Jb"
    script.write_text(
        f"import os, sys\ndef keep():\n    os.open({str(odd)!r}, os.O_CREAT)\nfor _ in sys.argv: keep()\n"
    )
    rules.write_text("function:*keep\n")
    once = ("leaks", "--fds", "-c", f"{sys.executable} -S {script}")
    twice = (*once[:-1], f"{once[-1]} again")
    text = sonde(*twice).stdout
    assert re.search(r"2 descriptors \(file\).*\n +fd \d+ and 1 more: .*/a\\", text) and "\x1b" not in text
    assert re.search(r"keep at .*keep.py:3\n", text)
    sonde(*once, "--json", "-o", saved)
    sonde(*once, "--baseline", saved)
    sonde(*twice, "--baseline", saved, "--json", "-o", tmp_path / "more.json", status=1)
    sonde(*twice, "--suppress", rules, "--error-exitcode", 1)
    assert "1 before, 2 after" in sonde("diff", saved, tmp_path / "more.json").stdout
    assert "saved with --fds" in sonde("leaks", "-c", "true", "--baseline", saved, status=1).stderr
