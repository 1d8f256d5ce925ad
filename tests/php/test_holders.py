"""`leaks --holders` names what keeps each block of a PHP heap alive, whenever it was allocated."""

import os
import random
import re
import shlex
import signal
import socket
from pathlib import Path

import pytest
from support.harness import SONDE, Process, sonde, wait_until
from support.jobs import phpcs_command
from support.leak_reports import attached, last_report
from support.php import DEBIAN, OPCACHE, SCRIPTS, VERSIONS, fpm_site, php

PAYLOAD = 200 * 1024
SESSIONS = "Registry::$sessions -> array -> Session -> $buffer (string)"
PAYLOADS = [
    "Base::$inherited -> array",
    "static $memo in Registry::memo() -> array",
    "static $seen in remember() -> array",
    "global $config -> array -> ['log'] (array)",
    "global $dynamic -> stdClass -> $extra (array)",
    "global $odd -> stdClass -> $\\x1b[31m (array)",
    "global $shadowing -> Session -> $hidden (array)",
    "global $shared -> array -> array",
    "global $capturing -> {closure} at held.php:46 -> $captured (array)",
    "global $bound -> {closure} at held.php:16 -> $this (Registry) -> $hidden (array)",
    "global $generator -> Generator -> $batch (array)",
    "global $storage -> SplObjectStorage -> Session -> $buffer (array)",
    "global $storage -> SplObjectStorage -> array",
    "global $wrapped -> ArrayObject -> array",
    "global $queue -> SplQueue",
    "global $fixed -> SplFixedArray",
    "global $heap -> SplMinHeap",
    "$argument in serve() -> array",
    "(an argument or a temporary) in serve() -> array",
    "(an argument or a temporary) in serve() -> array -> array",
    "(cycles that nothing holds) -> Session -> $buffer (array)",
    "(cycles that nothing holds) -> array",
]
NEWER_PAYLOADS = ["global $fiber -> Fiber -> $local (array)", "global $map -> WeakMap -> array"]


def kept(heap):
    return {" -> ".join(holder["path"]): holder["bytes"] for holder in heap["holders"]}


def total(heap):
    return sum(holder["bytes"] for holder in heap["holders"] if len(holder["path"]) == 1)


def search_at_once(pid):
    result = sonde("leaks", "-p", pid, "--holders", "--heap", "managed", "--json", "--duration", "1ms")
    return last_report(result.stdout)["managed"][0], result.stderr


def used_by(worker):
    """It holds that line's text until it reads the next."""
    used = int(worker.wait_for(" used").split()[-2])
    wait_until(lambda: "pipe_read" in Path(f"/proc/{worker.pid}/wchan").read_text())
    return used


@pytest.mark.parametrize("settings", [(), OPCACHE], ids=["plain", "opcache"])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_way_to_hold_memory_is_named_and_all_of_it_counted(version, settings):
    with Process(*php(version, *settings), SCRIPTS / "held.php") as worker:
        used = used_by(worker)
        heap, notices = search_at_once(worker.pid)
        worker.finish()
    paths = kept(heap)
    wanted = PAYLOADS + (NEWER_PAYLOADS if version not in ("7.4", "8.0") else [])
    assert {path: paths.get(f"{path} -> string") for path in wanted} == dict.fromkeys(wanted, PAYLOAD)
    assert paths[SESSIONS] == PAYLOAD
    assert paths["global $list -> Session -> $next (Session) -> $buffer (string)"] == PAYLOAD - 1024
    (handled,) = (path for path in paths if path.endswith("$handled (array) -> string"))
    assert handled.startswith("(inside PHP") and paths[handled] == PAYLOAD
    assert 2 * PAYLOAD < paths["(cycles that nothing holds)"] < 2.2 * PAYLOAD
    assert 0 <= total(heap) - used < 8500  # the buffer of fgets
    assert notices.index("will stop process") < notices.index("was stopped for")


@pytest.mark.parametrize("sampling", [(), ("--sample-bytes", "64k")], ids=["exact", "sampled"])
def test_a_stack_is_given_its_holder_and_the_tree_stays_exact(sampling):
    """So many objects make a huge block of their array."""
    with Process(*php(DEBIAN), SCRIPTS / "held.php", 140000) as worker:
        used_by(worker)
        with attached(worker.pid, "--holders", *sampling) as tracker:
            worker.send()
            used = used_by(worker)
            heap = last_report(tracker.interrupt().stdout)["managed"][0]
    assert heap["stacks"][0]["held_by"] == ["Registry::$late", "array", "string"]
    assert kept(heap)["Registry::$late -> array -> string"] == 4000 * 2048
    assert total(heap) == heap["used_bytes"] == used


def test_a_pool_shows_what_its_running_requests_hold():
    with fpm_site() as site, socket.socket() as first, socket.socket() as second:
        answer = site.get("/hoard")
        for client in (first, second):
            client.connect(("127.0.0.1", site.port))
            client.sendall(b"GET /hoard/stuck HTTP/1.0\r\n\r\n")
        wait_until(lambda: sum("nanosleep" in Path(f"/proc/{pid}/wchan").read_text() for pid in site.workers()) == 2)
        heap, notices = search_at_once(site.master.pid)
        assert site.get("/hoard").split()[0] == answer.split()[0]
    assert kept(heap)["global $hoard -> array -> string"] == 2 * 20000 * 112
    assert notices.count("was stopped for") == 2  # and neither the master nor the idle worker


def test_a_real_application_is_accounted_for():
    """PHP_CodeSniffer has checked a file, and waits to be told to go on."""
    with Process(*phpcs_command(DEBIAN), "-a", "--report=full") as checker:
        wait_until(lambda: Path(f"/proc/{checker.pid}/syscall").read_text().startswith("0 0x0 "))
        heap, _ = search_at_once(checker.pid)
    paths = kept(heap)
    assert total(heap) == heap["used_bytes"]
    tokens = paths["$file in PHP_CodeSniffer\\Runner::run() -> PHP_CodeSniffer\\Files\\LocalFile -> $tokens (array)"]
    assert tokens > 100_000 and paths["global $runner -> PHP_CodeSniffer\\Runner"] > 100_000
    assert paths.get("(cycles that nothing holds)", 0) < tokens / 10


def test_a_command_is_searched_before_it_is_killed():
    command = shlex.join([*php(DEBIAN), str(SCRIPTS / "held.php")])
    with Process(SONDE, "leaks", "--holders", "--heap", "managed", "-c", command) as tracker:
        tracker.wait_for(" used")
        tracker.popen.send_signal(signal.SIGINT)
        tracker.wait_for("was stopped", "stderr")  # before the end of its input would end it
        text = tracker.finish().stdout
    assert re.search(r"  Registry::\$sessions\n.* -> array\n.* -> Session\n +200 KiB +200 +-> \$buffer \(string\)", text)


def test_without_phps_allocator_it_says_where_to_look(monkeypatch):
    monkeypatch.setenv("USE_ZEND_ALLOC", "0")
    with Process(*php(DEBIAN), SCRIPTS / "held.php") as worker:
        used_by(worker)
        result = sonde("leaks", "-p", worker.pid, "--holders", "--json", "--duration", "1ms")
    assert "With USE_ZEND_ALLOC=0, its values are in the native heap" in result.stderr
    assert total(last_report(result.stdout)) > 20 * PAYLOAD


@pytest.mark.parametrize("seed", [1, 2, 3, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 60))])
def test_a_damaged_heap_is_searched_to_an_end(seed):
    """Words of the first chunk, with its classes and functions, are swapped while the worker waits."""
    chance = random.Random(seed)
    with Process(*php(DEBIAN), SCRIPTS / "held.php") as worker:
        used_by(worker)
        memory = os.open(f"/proc/{worker.pid}/mem", os.O_RDWR)
        ranges = re.findall(r"^(\w+00000)-(\w+) rw-p 0+ 00:00", Path(f"/proc/{worker.pid}/maps").read_text(), re.M)
        starts = (at for start, end in ranges for at in range(int(start, 16), int(end, 16), 2 << 20))
        chunk = next(at for at in starts if int.from_bytes(os.pread(memory, 8, at), "little") == at + 64)
        original = os.pread(memory, 1 << 20, chunk)
        words = [at for at in range(4096, len(original), 8) if original[at : at + 8].strip(b"x \0")]
        for at in chance.sample(words, chance.choice((30, 300, 3000))):
            other = chance.choice(words)
            os.pwrite(memory, chance.choice((original[other : other + 8], chance.randbytes(8))), chunk + at)
        os.close(memory)
        heap, _ = search_at_once(worker.pid)
    assert total(heap) > 25 * PAYLOAD
