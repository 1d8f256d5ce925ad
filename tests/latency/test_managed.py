"""sonde latency on Java methods and PHP functions, timed in the process and by a script."""

import json
import re
import shlex

import pytest
from support.harness import SONDE, Process, sonde
from support.shops import PREFIXES, shop

each_language = pytest.mark.parametrize("language", PREFIXES)
WAYS = {"agent": (), "script": ("--if", "1"), "deferred": ("--slower-than", "1ns")}
each_way = pytest.mark.parametrize("how", WAYS.values(), ids=WAYS)


def one_round(language, options, *methods):
    """What sonde prints about one round of requests."""
    names = [PREFIXES[language] + method for method in methods]
    with Process(*shop(language)) as target:
        target.wait_for("ready")
        with Process(SONDE, "latency", *options, "-p", target.pid, *names) as tracer:
            tracer.wait_for("timing", "stderr")
            target.send()
            target.wait_for("ready")
            return tracer.interrupt().stdout


def summary_of(stdout):
    summary = json.loads(stdout.splitlines()[-1])
    rows = {re.split("[.:]", row["function"])[-1]: row for row in summary["functions"]}
    return rows, summary["not_called"]


@each_language
@each_way
def test_counts_exceptions_recursion_and_running_calls(language, how):
    methods = ("checkout", "descend", "awaitLine", "unused")
    rows, not_called = summary_of(one_round(language, ("--json", *how), *methods))
    checkout, descend, waiting = (rows[method] for method in methods[:3])
    assert (checkout["calls"], checkout["exceptions"], checkout["running"]) == (20, 4, 0)
    assert checkout["p50_ns"] < 200e6 <= checkout["max_ns"] * 1.001 and checkout["floor_ns"] > 0
    assert descend["calls"] == 4 and descend["total_ns"] * 1.001 > (5 + 10 + 15 + 20) * 1e6
    assert (waiting["calls"], waiting["running"]) == (0, 1)
    assert not_called == [PREFIXES[language] + "unused"]


@each_way
def test_java_names_with_parameters_and_brackets(how):
    names = ("checkout(int)", "descend( int )", "[a-c]ached()")
    rows, _ = summary_of(one_round("java", ("--json", *how), *names))
    assert {name: row["calls"] for name, row in rows.items()} == {"checkout": 20, "descend": 4, "cached": 19}


@each_language
def test_events(language):
    (line,) = one_round(language, ["--events"], "query").splitlines()
    comm, pid, duration_ns = line.split("\t")
    assert comm == language and int(pid) > 0 and int(duration_ns) >= 200e6


@each_language
def test_what_made_the_slow_call_slow(language):
    options = ("--json", "--slower-than", "199ms", "--stack", "--callees", "--breakdown")
    stdout = one_round(language, options, "checkout")
    slow = summary_of(stdout)[0]["checkout"]
    dearest = slow["tree"]["callees"][0]
    assert dearest["function"] == PREFIXES[language] + "query" and dearest["off_cpu_ns"] > 195e6
    assert slow["breakdown"]["blocked_ns"]["futex" if language == "java" else "clock_nanosleep"] > 190e6
    callers = "\n".join(json.loads(stdout.splitlines()[0])["stack"])
    assert re.search(r"Shop\.java:\d+" if language == "java" else r"shop\.php:\d+", callers)


@each_language
def test_a_command_whose_code_loads_later(language):
    command = shlex.join(map(str, shop(language)))
    with Process(SONDE, "latency", "-c", command, PREFIXES[language] + "*e*k*", PREFIXES[language] + "absent") as tracer:
        tracer.send()
        printed = tracer.finish().stdout
    assert re.search(rf"^ +20 .*  {re.escape(PREFIXES[language])}checkout$", printed, re.M)
    assert "absent was never called: nothing of that name has been loaded" in printed


@each_language
def test_the_printed_script_counts_the_same(language, tmp_path):
    script = sonde("latency", "--print-script", PREFIXES[language] + "checkout").stdout
    (tmp_path / "t.d").write_text(script)
    with Process(SONDE, "-s", tmp_path / "t.d", "-c", shlex.join(map(str, shop(language)))) as tracer:
        tracer.send()
        printed = tracer.finish().stdout
    assert "checkout: 20 calls" in printed and "checkout: 4 ended in an exception" in printed


@each_language
@pytest.mark.parametrize("typo", [("checkout", "chekout"), ("Shop", "Shp")])
def test_a_wrong_name_lists_the_nearest(language, typo):
    with Process(*shop(language)) as target:
        target.wait_for("ready")
        name = (PREFIXES[language] + "checkout").replace(*typo)
        result = sonde("latency", "--duration", "1ms", "-p", target.pid, name, status=None)
    assert re.search(f"nearest( are)?: {re.escape(PREFIXES[language])}checkout", result.stderr)
