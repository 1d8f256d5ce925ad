"""A runtime's own heap beside the native one, in every form of report."""

import gzip
import json
import re

import pytest
from support.fleet import Listening
from support.harness import SONDE, Process, sonde
from support.leak_reports import last_report, report_of

KEPT = (3 << 20) + 24  # with the allocator's record of a huge block
WORKER = f"""<?php
function keep() {{ global $kept; $kept[] = str_repeat('x', {KEPT} - 100); }}
function drip() {{ global $kept; $kept[] = str_repeat('x', 100000); usleep(10000); }}
if ($argc > 1) for ($i = 0; $i < 120; $i++) drip();
else while (print("ready\\n") and fgets(STDIN)) keep();
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "worker.php").write_text(WORKER)
    return tmp_path / "worker.php"


@pytest.fixture
def worker(script):
    with Process("php", "-n", script) as process:
        process.wait_for("ready")
        yield process


def keep(worker):
    worker.send()
    worker.wait_for("ready")


def watch(worker, *arguments, notice=""):
    with Process(SONDE, "leaks", "-p", worker.pid, *arguments) as tracker:
        if notice:
            tracker.wait_for(notice, "stderr")
        tracker.wait_for("tracking process", "stderr")
        keep(worker)
        return tracker.interrupt()


def test_nothing_counts_twice(worker):
    both, native, managed = (
        last_report(watch(worker, "--json", "--heap", heap).stdout) for heap in ("all", "native", "managed")
    )
    assert "managed" not in native and native["bytes"] >= 3 << 20
    assert both["bytes"] < 4096 and both["managed"][0]["stacks"][0]["bytes"] == KEPT
    assert (managed["tracker"], managed["stacks"], managed["managed"][0]["stacks"][0]["bytes"]) == ("none", [], KEPT)
    resident = both["resident"]
    assert resident["bytes"] == sum(resident[part] for part in ("tracked", "older", "files", "rest"))
    assert KEPT <= resident["managed"] <= resident["older"] + resident["rest"]


def test_each_form_keeps_the_heaps_apart(worker, tmp_path):
    page, profile, saved = tmp_path / "page.html", tmp_path / "heap.pprof", tmp_path / "saved.json"
    folded = watch(worker, "--folded", "--flamegraph", page, "--pprof", profile).stdout
    assert f"[php heap];{{main}};keep;str_repeat {KEPT}\n" in folded
    assert "[php heap]" in page.read_text()
    assert b"\x04heap" in gzip.decompress(profile.read_bytes())
    with Listening("leaks", "-p", worker.pid, "--json", "-o", saved) as tracker:
        tracker.wait_for("tracking process", "stderr")
        keep(worker)
        metrics, text = tracker.get("/metrics"), tracker.get("/")
        tracker.interrupt()
    assert f'sonde_managed_heap_outstanding_bytes{{heap="php",site="str_repeat < keep < {{main}}"}} {KEPT}' in metrics
    assert re.findall("== (.*) ==", text) == ["PHP heap", "Native heap"]
    (tmp_path / "empty.folded").write_text("main 1\n")
    assert re.search(r"\+3.00 MiB.*\[php heap\]", sonde("diff", tmp_path / "empty.folded", saved).stdout)


def test_a_heap_that_cannot_be_tracked_is_only_a_notice(worker):
    ended = watch(worker, "--no-agent", "--json", notice="the PHP heap is not tracked")
    assert "managed" not in last_report(ended.stdout) and last_report(ended.stdout)["bytes"] >= 3 << 20


def test_a_command_whose_heap_turns_out_to_be_replaced():
    command = ("leaks", "-c", "env USE_ZEND_ALLOC=0 php -n -r 1;")
    assert "no report of the PHP heap" in sonde(*command, "--heap", "managed", status=1).stderr
    ended = sonde(*command, "--sample")
    assert "no report of the PHP heap" in ended.stderr and ended.stdout.startswith("Outstanding")


def test_a_commands_growth_sets_the_status_on_request(script, tmp_path):
    command, saved, rules = f"env php -n {script} drip", tmp_path / "saved.json", tmp_path / "rules"
    ended = sonde("leaks", "-c", command, "--error-exitcode", 9, "--json", "-o", saved)
    assert "the PHP heap grew; add --heap all" in ended.stderr
    managed = ("--heap", "managed", "--error-exitcode", 9)
    assert report_of(command, *managed, "--baseline", saved)["managed"][0]["stacks"][0]["new"] is False
    rules.write_text("function:drip\n")
    assert report_of(command, *managed, "--suppress", rules)["managed"][0]["suppressed"]["blocks"] >= 120
    earlier = json.loads(saved.read_text())
    earlier["managed"][0]["stacks"] = []
    saved.write_text(json.dumps(earlier))
    assert report_of(command, *managed, "--baseline", saved, status=9)["managed"][0]["stacks"][0]["new"]
