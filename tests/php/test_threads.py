"""A thread-safe PHP in Apache, with several threads serving in each process."""

import signal
from pathlib import Path

import pytest
from support.harness import SONDE, Process, sonde, tracing
from support.leak_reports import last_report
from support.php import ON_REQUEST, OPCACHE, SCRIPTS, THREAD_SAFE, apache_site, php

from php.test_servers import COUNT, counts_for, table

pytestmark = list(ON_REQUEST)


@pytest.mark.parametrize("settings", [(), OPCACHE], ids=["plain", "opcache"])
def test_counts_equal_wrks_on_every_thread(settings):
    script = COUNT + "php$target::strtok:entry { @threads[tid] = count(); }"
    script += 'END { printa("%s %@d\\n", @); printa("thread %d %@d\\n", @threads); }'
    with apache_site(THREAD_SAFE, *settings) as site:
        for leaving in (signal.SIGINT, signal.SIGKILL, signal.SIGINT):
            with tracing(script, "-p", site.master.pid) as tracer:
                requests = site.load(1000, *["/users"] * 9, "/slow")
                tracer.popen.send_signal(leaving)
                result = tracer.finish()
            assert site.load(100, "/users") == 100
            if leaving == signal.SIGKILL:
                continue
            counts = table(result.stdout)
            threads = [counts.pop(name) for name in list(counts) if name.startswith("thread")]
            assert counts == counts_for(requests) and result.stderr == ""
            assert sum(threads) == requests and len(threads) > len(site.workers())
        assert all("php-channel" not in Path(f"/proc/{pid}/maps").read_text() for pid in site.workers())
        assert "exit signal" not in (site.root / "apache.log").read_text()


def test_each_thread_has_its_own_stack_and_uri():
    script = """
    syscall::clock_nanosleep:entry /ppid == $target && php_uri != ""/ { @[php_uri, ustack()] = count(); }
    """
    with apache_site(THREAD_SAFE) as site, tracing(script, "-p", site.master.pid) as tracer:
        site.load(200, "/slow", "/users")
        output = tracer.interrupt().stdout
    blocks = [block.split() for block in output.strip().split("\n\n")]
    assert {block[0] for block in blocks} == {"/slow"}
    assert all("App\\Repo::find" in block and "{main}" in block for block in blocks)


def test_leaks_refuses_its_heap_by_name_and_tracks_the_native_one():
    with Process(*php(THREAD_SAFE), SCRIPTS / "places.php") as target:
        target.wait_for("ready")
        assert "thread-safe" in sonde("leaks", "--heap", "managed", "-p", target.pid, status=1).stderr
        with Process(SONDE, "leaks", "--json", "-p", target.pid) as tracker:
            assert "thread-safe" in tracker.read_line("stderr")
            tracker.wait_for("tracking process", "stderr")
            target.send()
            target.wait_for("rose")
            result = tracker.interrupt()
    report = last_report(result.stdout)
    assert result.returncode == 0 and "managed" not in report and report["bytes"] > 1 << 20
