"""sonde leaks --kernel."""

import json
import os
import re
import struct
from pathlib import Path

import pytest
from support.actor import Actor
from support.harness import SONDE, Process, run, wait_until

MAP = "/sys/fs/bpf/memleak/memleak_map"
RELEASED = json.loads((Path(__file__).parent / "release-0.1.0" / "pinned.json").read_text())


def tracker(*arguments):
    process = Process(SONDE, "leaks", "--kernel", "--json", "--top", "0", *arguments)
    process.wait_for("tracking", "stderr")
    return process


def outstanding(report, function):
    """Blocks and bytes of the stacks through a function whose name matches."""
    stacks = [
        stack
        for stack in report["stacks"]
        if any(re.search(function, frame.get("function") or "") for frame in stack["frames"])
    ]
    return sum(stack["blocks"] for stack in stacks), sum(stack["bytes"] for stack in stacks)


def next_report(leaks):
    return json.loads(leaks.popen.stdout.readline())


def test_a_process_that_sonde_may_not_read():
    without = ("setpriv", "--bounding-set=-sys_ptrace,-dac_override,-dac_read_search")
    with Process("setpriv", "--reuid=65534", "sh", "-c", "echo up; read line") as target:
        target.wait_for("up")
        with Process(*without, SONDE, "leaks", "--kernel", "--json", "-p", target.pid) as leaks:
            leaks.wait_for("tracking", "stderr")
            target.send()
            assert json.loads(leaks.finish().stdout)["final"]


def test_descriptors_are_charged_until_they_are_closed():
    with Actor() as actor, tracker("-p", actor.pid, "--interval", "200ms") as leaks:
        actor.perform("hold 500")

        # Each has at least its own state, a file and a dentry, which RCU frees in an interrupt.
        while outstanding(report := next_report(leaks), "eventfd")[0] < 3 * 500:
            pass
        (process,) = report["processes"]
        assert (process["pid"], process["name"]) == (actor.pid, "actor")
        callers = {stack["frames"][0]["function"] for stack in report["stacks"]}
        assert callers & {"do_eventfd", "__x64_sys_eventfd2"}

        actor.perform("release")
        # The table of descriptors stays as large as it grew.
        wait_until(lambda: outstanding(next_report(leaks), "sys_eventfd")[0] < 20)


def test_pages_count_once_and_only_the_kernels_own():
    with Actor() as actor, tracker("-p", actor.pid) as leaks:
        actor.perform("pipes 200")
        actor.perform("keep 1000")
        report = json.loads(leaks.interrupt().stdout)
    assert outstanding(report, "pipe_write") == (200, 200 * 4096)
    assert outstanding(report, "allocate_slab|new_slab") == (0, 0)
    assert outstanding(report, "handle_mm_fault")[1] < 100 * 4096


def test_a_process_that_exits_leaves_nothing():
    with Actor() as actor, tracker("-p", actor.pid) as leaks:
        actor.perform("pipes 200")
        actor.finish()
        assert outstanding(json.loads(leaks.finish().stdout), "pipe_write") == (0, 0)


def test_frees_that_pass_no_tracepoint_are_not_leaks():
    with Actor() as actor, tracker("-p", actor.pid, "--interval", "200ms") as leaks:
        actor.perform("epolls 2000")
        actor.perform("pipes 1")  # marks the reports that were made after that

        def little_is_left():
            actor.perform("epolls 5")
            report = next_report(leaks)
            is_after = outstanding(report, "pipe_write")[0]
            return is_after and outstanding(report, "epoll_create")[0] < 200

        wait_until(little_is_left)


def test_each_process_is_charged_its_own():
    with Actor() as much, Actor() as little, tracker() as leaks:
        much.perform("pipes 400")
        little.perform("pipes 40")
        report = json.loads(leaks.interrupt().stdout)
    charged = {each["pid"]: each["bytes"] for each in report["processes"]}
    assert charged[much.pid] > 400 * 4096 > charged[little.pid] > 40 * 4096


def test_a_full_table_is_reported():
    with Actor() as actor, tracker("-p", actor.pid, "--buffer-size", "4k") as leaks:
        actor.perform("hold 500")
        assert json.loads(leaks.interrupt().stdout)["drops"]["allocations"] > 1000


def test_a_command_is_refused():
    assert "-p" in run(SONDE, "leaks", "--kernel", "-c", "true", status=1).stderr


@pytest.fixture
def inside():
    """Runs commands in a mount namespace of the test's own, where no bpffs shows."""
    hide = "mount -t tmpfs none /sys/fs/bpf && echo ready && exec cat"
    with Process("unshare", "-m", "sh", "-c", hide) as holder:
        holder.wait_for("ready")
        enter = ("nsenter", f"--mount=/proc/{holder.pid}/ns/mnt")
        yield lambda *command, **options: run(*enter, *command, **options)


def test_a_pinned_tracker_counts_without_sonde(inside):
    def charged(pid):
        entries = json.loads(inside("bpftool", "map", "dump", "pinned", MAP).stdout)
        return sum(entry["value"] for entry in entries if entry["key"] == pid)

    with Actor() as actor:
        pin = (SONDE, "leaks", "--kernel", "--pin", "-p", actor.pid)
        assert "mounted the BPF file system" in inside(*pin).stderr
        assert "already pinned" in inside(*pin, status=1).stderr
        actor.perform("pipes 200")
        assert charged(actor.pid) > 200 * 4096
        actor.perform("release")
        wait_until(lambda: charged(actor.pid) < 20 * 4096, 20)

    inside(SONDE, "leaks", "--kernel", "--unpin")
    assert "memleak" not in inside("ls", "/sys/fs/bpf").stdout
    assert "no tracker" in inside(SONDE, "leaks", "--kernel", "--unpin", status=1).stderr


def test_pinned_pids_are_those_of_sondes_namespace(inside):
    script = f"{SONDE} leaks --kernel --pin -p 1 && exec 3< <(:) && bpftool map dump pinned {MAP}"
    dump = inside("unshare", "-pf", "--mount-proc", "bash", "-c", f"{script}; true").stdout
    assert [entry["key"] for entry in json.loads(dump)] == [1]


def test_the_pinned_map_is_defined_as_in_the_first_release(inside):
    inside(SONDE, "leaks", "--kernel", "--pin", "-p", os.getpid())
    shown = json.loads(inside("bpftool", "-j", "map", "show", "pinned", MAP).stdout)
    assert shown.items() >= RELEASED["maps"]["memleak_map"].items()


def test_what_the_first_release_pinned_is_read_and_removed(inside):
    folder = Path(MAP).parent
    inside("mount", "-t", "bpf", "bpf", folder.parent)
    inside("mkdir", folder)
    for name in RELEASED["files"]:
        # A link is only ever unlinked, so a map can stand in for it.
        kept = RELEASED["maps"].get(name, RELEASED["maps"]["sonde_losses"])
        sizes = ("key", kept["bytes_key"], "value", kept["bytes_value"], "entries", kept["max_entries"])
        inside("bpftool", "map", "create", folder / name, "type", kept["type"], *sizes, "name", kept["name"])
    entry = ("key", *bytes(4), "value", *struct.pack("<QQ", 7, 0))
    inside("bpftool", "map", "update", "pinned", folder / "sonde_losses", *entry)
    assert "7 allocations were not recorded" in inside(SONDE, "leaks", "--kernel", "--unpin").stderr
    assert "memleak" not in inside("ls", folder.parent).stdout
