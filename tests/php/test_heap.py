"""`sonde leaks` on PHP's own heap: the right lines and totals, and an allocator that acts as it did."""

import json
import os
import re
import shlex
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import Process, run, sonde, wait_until
from support.jobs import phpcs_command
from support.leak_reports import attached, last_report
from support.loopback import free_port, is_listening
from support.php import DEBIAN, OPCACHE, SCRIPTS, THREAD_SAFE, VERSIONS, Site, apache_site, fpm_site
from support.php import jit, php
from support.servers import DOKUWIKI
from support.workload import started

MANAGED = ("--heap", "managed")
RELEASES = [version for version in VERSIONS if THREAD_SAFE not in getattr(version, "values", ())]
each_release = pytest.mark.parametrize("version", RELEASES)
long = pytest.mark.long
ENGINES = [pytest.param((), id="plain"), pytest.param(OPCACHE, id="opcache")]
ENGINES += [pytest.param(jit(mode), id=mode) for mode in ("tracing", "function")]


def on_request(cases):
    return [pytest.param(*case.values, id=case.id, marks=long) for case in cases]


def heap_of(report):
    (heap,) = report["managed"]
    assert heap["heap"] == "php"
    return heap


def finish(tracker):
    result = tracker.interrupt()
    assert result.returncode == 0, result.stderr
    heap = heap_of(last_report(result.stdout))
    assert not any(heap["drops"].values()), heap["drops"]
    return heap


def mark_of(stack):
    """The last word of the comment on its innermost line of PHP."""
    frame = next((frame for frame in stack["frames"] if frame["file"]), None)
    is_file = frame and frame["file"].endswith(".php")
    line = Path(frame["file"]).read_text().splitlines()[frame["line"] - 1] if is_file else ""
    return line.split()[-1] if " // " in line else None


def bytes_by_mark(heap):
    totals = {}
    for stack in heap["stacks"]:
        totals[mark_of(stack)] = totals.get(mark_of(stack), 0) + stack["bytes"]
    return totals


def growing(heap):
    return [stack for stack in heap["stacks"] if stack["verdict"] == "growing"]


@contextmanager
def script(name, version=DEBIAN, *settings, arguments=(), **options):
    with Process(*php(version, *settings), SCRIPTS / name, *arguments, **options) as target:
        target.wait_for("ready")
        yield target


def hunt(version, settings, seconds, *options):
    with script("leaking_worker.php", version, *settings) as worker:
        text = sonde("leaks", "-p", worker.pid, "--duration", seconds, "--holders", *options).stdout
    first = re.search(r"growing by ([\d.]+) (.)iB/s\n +held by (.*)\n((?: {6}.*\n)+)", text)
    assert first and first.start() < text.index("steady"), text
    assert 0.8 < float(first[1]) / (1024 if first[2] == "K" else 1) < 1.4, text
    assert first[3].startswith("Registry::$sessions -> array -> Session"), text
    assert re.search(r"Registry::remember at .*/leaking_worker.php:21\n", first[4]), text
    assert re.search(r"steady\n +held by global \$cache.*\n(.*str_repeat\n)? +cache at ", text), text
    # The report may catch one page half rendered, of the 100 kB a millisecond that are freed.
    garbage = re.findall(r"^  (\d+) bytes (.*)\n(?: {4}.*\n)* +render at ", text, re.MULTILINE)
    assert sum(int(size) for size, _ in garbage) < 500_000, text
    assert not [head for _, head in garbage if "growing" in head], text
    # The chunks that the leak has made PHP map are not counted again.
    assert not re.search(r"Native heap(?s:.*)Outstanding after [^\n]*MiB", text), text


@pytest.mark.parametrize("options", [(), (*MANAGED, "--sample-bytes", "4k")], ids=["exact", "sampled"])
def test_a_leak_is_first_beside_a_cache_and_garbage(options):
    hunt(DEBIAN, (), 3, *options)


@long
@pytest.mark.parametrize("options", [(), (*MANAGED, "--sample-bytes", "64k")], ids=["exact", "sampled"])
@pytest.mark.parametrize("settings", ENGINES)
@each_release
def test_a_leak_is_first_in_each_php(version, settings, options):
    hunt(version, settings, 12, *options)


def keep_blocks(version, settings, *options):
    with script("places.php", version, *settings) as target, attached(target.pid, *MANAGED, *options) as tracker:
        target.send()
        rise = int(target.wait_for("rose").split()[1])
        return finish(tracker), rise


@pytest.mark.parametrize("settings", [*on_request(ENGINES[:1]), ENGINES[1]])
@each_release
def test_each_block_has_its_line_and_size(version, settings):
    heap, rise = keep_blocks(version, settings)
    totals = bytes_by_mark(heap)
    pages = {"magic": 2, "concatenation": 2, "generator": 2, "deep": 3, "callback": 3}
    assert {mark: totals.get(mark) for mark in pages} == {mark: 200 * 4096 * count for mark, count in pages.items()}
    assert totals["object"] == 200 * 80
    assert 0 < totals["huge"] - (5 << 20) < 8192
    assert 0 < totals["appended"] - 9_000_000 < 8192
    assert heap["bytes"] == pytest.approx(rise, rel=0.001)
    by_mark = {mark_of(stack): stack for stack in heap["stacks"]}
    names = [frame["function"] for frame in by_mark["callback"]["frames"]]
    assert re.fullmatch(r"str_pad {closure.*} array_map fill {main}", " ".join(names))
    assert [mark for mark, stack in by_mark.items() if stack["cut_short"]] == ["deep"]


@pytest.mark.parametrize("settings", ENGINES[2:])
@pytest.mark.parametrize("version", [DEBIAN, pytest.param("8.5", marks=long)])
def test_compiled_code_has_the_right_functions(version, settings):
    heap, rise = keep_blocks(version, settings)
    assert heap["bytes"] == pytest.approx(rise, rel=0.02)
    assert bytes_by_mark(heap)["generator"] == 200 * 8192
    joined = [stack["bytes"] for stack in heap["stacks"] if stack["frames"][0]["function"] == "joined"]
    assert sum(joined) == 200 * 8192


@pytest.mark.parametrize("settings", [ENGINES[0], *on_request(ENGINES[1:])])
@each_release
def test_odd_frames_and_reused_addresses(version, settings, tmp_path):
    with script("contortions.php", version, *settings, arguments=[tmp_path]) as target:
        with attached(target.pid, *MANAGED, "--interval", "100ms") as tracker:
            target.send()
            forks = "pcntl" in run(*php(version), "-m").stdout
            assert {target.read_line() for _ in range(1 + forks)} <= {"done", "forked"}
            wait_until(lambda: len(next_heap(tracker)["processes"]) == 1 + forks, 20)
            padded = [stack for stack in finish(tracker)["stacks"] if stack["frames"][0]["function"] == "str_pad"]
    expected = {"first": 150 * 20480, "other": 150 * 32768, **({"child": 257 * 4096} if forks else {})}
    assert bytes_by_mark({"stacks": padded}) == expected


def test_samples_add_up_within_their_error():
    heap, rise = keep_blocks(DEBIAN, (), "--sample-bytes", "32k")
    assert 0 < heap["error_bytes"] < rise / 10
    assert abs(heap["bytes"] - rise) < 2.5 * heap["error_bytes"]


@pytest.mark.parametrize("version", [DEBIAN, pytest.param("7.4", marks=long)])
def test_a_real_command_adds_up_to_what_php_counts(version, tmp_path):
    """PHP's own figure is taken by the last shutdown function."""
    prepended = tmp_path / "last.php"
    prepended.write_text("<?php register_shutdown_function(fn() => fprintf(STDERR, 'usage %d', memory_get_usage()));")
    command = phpcs_command(version, f"auto_prepend_file={prepended}")[:-2]
    result = sonde("leaks", "--json", *MANAGED, "-c", shlex.join(map(str, command)))
    heap = heap_of(last_report(result.stdout))
    usage = int(re.findall(r"usage (\d+)", result.stderr)[0])
    assert heap["bytes"] == pytest.approx(usage, rel=0.02)
    assert heap["used_bytes"] == pytest.approx(usage, rel=0.001)
    assert any("PHP_CodeSniffer\\" in stack["frames"][0]["function"] for stack in heap["stacks"][:10])
    assert not any(heap["drops"].values())


def ends_alike(version, while_running):
    settings = ("memory_limit=18M", *(("extension=ffi",) if version == DEBIAN else ()))
    with script("allocator.php", version, *settings) as alone:
        alone.send()
        expected = alone.finish()
    assert "full of 100000" in expected.stdout and "Allowed memory size" in expected.stdout
    with script("allocator.php", version, *settings) as target, attached(target.pid, *MANAGED) as tracker:
        while_running(tracker)
        target.send()
        result = target.finish()
        assert (result.returncode, result.stdout) == (expected.returncode, expected.stdout)
        return tracker.finish()


@each_release
def test_the_allocator_acts_as_it_does_alone(version):
    heap = heap_of(last_report(ends_alike(version, lambda _: None).stdout))
    assert mark_of(heap["stacks"][0]) == "endless"
    assert heap["stacks"][0]["bytes"] > 12 << 20


def test_and_after_kill_9():
    ends_alike(DEBIAN, lambda tracker: (tracker.popen.kill(), tracker.popen.wait()))


def test_a_full_ring_shows_no_leak():
    with script("places.php") as target, attached(target.pid, *MANAGED, "--buffer-size", "4k") as tracker:
        tracker.popen.send_signal(signal.SIGSTOP)
        target.send()
        rise = int(target.wait_for("rose").split()[1])
        tracker.popen.send_signal(signal.SIGCONT)
        heap = heap_of(last_report(tracker.interrupt().stdout))
    assert heap["drops"]["allocations"] > 0 and heap["drops"]["frees"] > 0
    assert 0 < heap["bytes"] < rise


def test_the_peak_has_what_was_freed_later():
    command = shlex.join((*php(), "-r", "function big() { return str_repeat('x', 9 << 20); } big();"))
    heap = heap_of(last_report(sonde("leaks", "--json", *MANAGED, "--peak", "-c", command).stdout))
    assert [frame["function"] for frame in heap["stacks"][0]["frames"]] == ["str_repeat", "big", "{main}"]


def test_another_allocator_is_refused_by_name():
    with script("places.php", env={**os.environ, "USE_ZEND_ALLOC": "0"}) as target:
        assert "USE_ZEND_ALLOC=0" in sonde("leaks", *MANAGED, "-p", target.pid, status=1).stderr
        target.send()
        target.wait_for("rose")


def next_heap(tracker):
    return heap_of(json.loads(tracker.read_line()))


def hoard_in(heap):
    return next((stack for stack in heap["stacks"] if stack["frames"][0]["function"] == "str_pad"), None)


def interrupt_when_stuck(site, tracker):
    def is_stuck():
        hoard = hoard_in(next_heap(tracker))
        return hoard and hoard["blocks"] >= 20000 and hoard["newest_ns"] > 3e8

    with socket.create_connection(("127.0.0.1", site.port)) as client:
        client.sendall(b"GET /hoard/stuck HTTP/1.0\r\n\r\n")
        wait_until(is_stuck, 20)
        return tracker.interrupt()


@pytest.mark.parametrize("serve", [lambda: fpm_site(requests_per_worker=5), apache_site], ids=["fpm", "apache"])
def test_a_requests_end_frees_everything(serve):
    with serve() as site:
        answers = {site.get("/hoard") for _ in range(12)}
        with attached(site.master.pid, *MANAGED, "--interval", "300ms") as tracker:
            for _ in range(40):
                assert site.get("/hoard") in answers
                time.sleep(0.03)
            heap = heap_of(last_report(interrupt_when_stuck(site, tracker).stdout))
        assert (hoard_in(heap)["blocks"], len(hoard_in(heap)["pids"])) == (20000, 1)
        assert not any(heap["drops"].values())
        assert site.get("/hoard") in answers


def test_a_server_is_tracked_again_after_its_memory_limit():
    """There 7.4 leaves the allocator by longjmp, past the agent."""
    port = free_port()
    with Process(*php("7.4", "memory_limit=8M"), "-q", "-S", f"127.0.0.1:{port}", SCRIPTS / "site/hoard.php") as server:
        wait_until(lambda: is_listening(port))
        site = Site(server, port, SCRIPTS)
        with attached(server.pid, *MANAGED, "--interval", "100ms") as tracker:
            assert "Allowed memory" in site.get("/hoard/endless")
            heap = heap_of(last_report(interrupt_when_stuck(site, tracker).stdout))
    assert heap["drops"]["partial_requests"] == 1
    assert hoard_in(heap)["blocks"] == 20000


@pytest.mark.parametrize(
    "serve, reload", [(fpm_site, signal.SIGUSR2), (apache_site, signal.SIGUSR1)], ids=["fpm", "apache"]
)
def test_a_pool_is_tracked_through_a_reload(serve, reload):
    with serve() as site, attached(site.master.pid, *MANAGED, "--peak", "--interval", "200ms") as tracker:
        before = set(site.workers())
        site.master.popen.send_signal(reload)
        wait_until(lambda: site.workers() and before.isdisjoint(site.workers()))
        wait_until(lambda: site.get("/hoard") and next_heap(tracker)["bytes"] > 2_000_000, 20)
        assert {process["pid"] for process in finish(tracker)["processes"]}.isdisjoint(before)
        assert len({site.get("/hoard") for _ in range(10)}) <= 2  # one of them may have compiled it


@pytest.mark.parametrize("seconds", [2, pytest.param(30, marks=long)])
def test_nothing_grows_in_a_wiki(seconds):
    with started(DOKUWIKI) as wiki:
        wiki.wait_until_ready()
        answer = DOKUWIKI.load(wiki)
        with attached(wiki.pid, "--interval", "20ms", "--top", "3") as tracker:
            with ThreadPoolExecutor(1) as pool:
                deadline = time.monotonic() + seconds
                reports = pool.submit(lambda: tracker.popen.stdout.read())
                while time.monotonic() < deadline:
                    assert DOKUWIKI.load(wiki) == answer
                tracker.popen.send_signal(signal.SIGINT)
                output = reports.result().decode()
        assert "dokuwiki\\\\Parsing" in output
        heap = heap_of(last_report(output))
        assert growing(heap) == [] and not any(heap["drops"].values())
        assert DOKUWIKI.result(wiki) == []
