"""The forms of the report, its filters, the exit status, and mistakes on the command line."""

import json
import re
from pathlib import Path

import pytest
from support.harness import SONDE, Process, sonde
from support.leak_reports import built, by_mark, classes, figures, planted, report_of

REACH_BYTES = 5 * 48 + 3 * 48 + 111 + 5000 + 300 + 4 * 48 + 444


def test_text_puts_lost_memory_first_and_apart():
    text = sonde("leaks", "-c", built("reach.c"), "--top", 1, status=3).stdout
    assert re.findall(r"^(\w.*): (\d+) bytes in (\d+) block", text, re.M)[1:] == [
        ("Lost", str(8 * 48 + 111 + 5000), "10"),
        ("Possibly lost", "300", "1"),
        ("Still reachable", str(4 * 48 + 444), "5"),
    ]
    assert re.search(r"\n  5000 bytes in 1 block, oldest .*\n +lose_last at \S+/reach.c:\d+\n", text)
    assert "and 495 bytes in 9 blocks from smaller stacks" in text


def test_folded_stacks_hold_reachable_bytes_too():
    lines = sonde("leaks", "-c", built("reach.c"), "--folded", status=3).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == REACH_BYTES
    assert any(re.fullmatch(r"_start;.*;main;lose_last 5000", line) for line in lines)


def test_flame_graph_is_one_page(tmp_path):
    page = tmp_path / "leaks.html"
    sonde("leaks", "-c", built("reach.c"), "--flamegraph", page, status=3)
    assert "lose_last" in page.read_text()
    assert not re.search(r"(src|href)=[\"']?(http|//)", page.read_text())


def test_the_commands_output_stays_out_of_json():
    result = sonde("leaks", "-c", built("functions.c"), "--json")
    assert json.loads(result.stdout)["format"] == "sonde-leaks"
    assert result.stderr == "done\n"


@pytest.mark.parametrize(
    "forms, summary",
    [
        (("--json", "--json"), "160 B before, 480 B after"),
        (("--folded", "--folded"), "160 before, 480 after"),
        (("--folded", "--json"), "160 B before, 480 B after"),
    ],
)
def test_diff_reads_saved_reports(tmp_path, forms, summary):
    for name, blocks, form in zip("ab", (10, 30), forms):
        sonde("leaks", "-c", f"{built('many.c')} {blocks} 30 16", form, "-o", tmp_path / name)
    table = sonde("diff", tmp_path / "a", tmp_path / "b").stdout
    assert table.startswith(summary)
    assert re.search(r"^ +0( B)? +\+320 .* main$", table, re.M)
    assert "left" in table


def test_min_size_and_top():
    report = report_of(built("functions.c"), "--min-size", 850, "--top", 2)
    assert figures(report) == ((1 << 20) + 70000 + 900, 3)
    assert list(planted(report, "functions.c")) == ["large", "realloc"]


def test_the_runtimes_own_blocks_are_set_apart():
    hidden = report_of(built("operators.cc"))
    shown = report_of(built("operators.cc"), "--show-runtime")
    assert hidden["runtime"]["bytes"] > 70000 and shown["runtime"]["bytes"] == 0
    assert shown["bytes"] == hidden["bytes"] + hidden["runtime"]["bytes"]


@pytest.mark.parametrize("command, status", [("functions.c", 42), ("many.c", 0)])
def test_error_exitcode_is_for_lost_memory_only(command, status):
    sonde("leaks", "-c", f"{built(command)} 5 1 16", "--error-exitcode", 42, status=status)


def test_duration_ends_the_command_and_scans_it():
    arguments = ("leaks", "--json", "--duration", "0.5", "-c", f"{built('server.c')} busy")
    with Process(SONDE, *arguments) as tracking:
        report = json.loads(tracking.read_line())
        assert tracking.finish().returncode == 0
    stacks = by_mark(report, "server.c")
    assert stacks["cache"]["reachable"]["bytes"] == stacks["cache"]["bytes"] > 0
    assert stacks["request"]["lost"]["blocks"] >= stacks["request"]["blocks"] - 2 > 0
    assert not Path(f"/proc/{report['processes'][0]['pid']}").exists()


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("", 2, "say what to track"),
        ("-c true -c true", 2, "one -c or one -p"),
        ("-c true --json --folded", 2, "give one"),
        ("-c true --sample --no-agent", 2, "--sample needs the agent"),
        ("-c true --heap java", 2, "native, managed or all"),
        ("-c true --heap managed --no-agent", 2, "--heap managed takes no"),
        ("-c true --heap managed", 1, "no process has a managed heap"),
        ("-c true --fds --holders", 2, "none of the options for memory"),
        ("-c true --fds --heap all", 2, "no --heap"),
        ("--kernel --alloc f", 2, "not for --kernel"),
        ("-c true --error-exitcode 256", 2, "from 0 to 255"),
        ("-c true --alloc f:7", 1, "number of an argument"),
        ("-c true --flamegraph /proc/none/page.html", 1, "page.html"),
        ("-c no-such-program", 1, "no-such-program"),
        ("-p 4194304", 1, "no process 4194304"),
        ("-c true --alloc missing", 0, "no function 'missing'"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    assert message in sonde("leaks", *arguments.split(), status=status).stderr


def members(value, path=""):
    """The path and the type of all that a JSON value holds, except for nulls."""
    if isinstance(value, dict):
        return {member for name in value for member in members(value[name], f"{path}.{name}")}
    if isinstance(value, list):
        return {member for item in value for member in members(item, f"{path}[]")}
    return set() if value is None else {(path, type(value))}


def test_json_holds_all_that_the_first_release_wrote():
    def findings(report):
        return [(classes(stack), stack["frames"][0]["function"]) for stack in report["stacks"]]

    released = json.loads((Path(__file__).parent / "release-0.1.0" / "reach.json").read_text())
    report = report_of(built("reach.c"), status=3)
    assert members(report) >= members(released)
    assert (report["version"], findings(report)) == (released["version"], findings(released))


def test_reports_do_not_pile_up_for_a_reader_that_has_stalled():
    script = f"{built('many.c')} 1000 1000 16; sleep 0.05; sleep 0.05; sleep 0.05; echo done"
    with Process(SONDE, "leaks", "--json", "--interval", "10ms", "-c", f"sh -c '{script}'") as tracking:
        tracking.wait_for("done", "stderr")
        result = tracking.finish()
    assert re.search(r"\d+ reports were left out", result.stderr)
    assert json.loads(result.stdout.splitlines()[-1])["blocks"] >= 1000
