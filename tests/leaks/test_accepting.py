"""What CI needs: suppressions, a baseline, pprof, and stacks that are short enough to read."""

import re

import pytest
from support.harness import ROOT, run, sonde
from support.leak_reports import built, figures, report_of

RELEASED = ROOT / "tests/leaks/release-0.1.0/reach.json"


def valgrind_rule(*lines):
    return "\n".join(("{", "name", "Memcheck:Leak", *lines, "}"))


@pytest.mark.parametrize(
    "rule, taken",
    [
        ("# ours\nfunction:lose_l?st\nfunction:lose\nmodule:libz*", (5240, 6)),
        ("leak:^lose_thr\r\nleak:^ring\nleak:lose$", (111, 1)),
        (valgrind_rule("fun:malloc", "fun:list", "...", "fun:main"), (12 * 48, 12)),
        (valgrind_rule("match-leak-kinds: reachable", "fun:*alloc", "obj:/a/reach", "src:reach.c"), (192, 4)),
        (valgrind_rule("fun:malloc", "fun:lose_ring"), (0, 0)),
    ],
)
def test_what_a_rule_takes_is_counted(tmp_path, rule, taken):
    (tmp_path / "rules").write_text(rule)
    report = report_of(built("reach.c"), "--suppress", tmp_path / "rules", "--error-exitcode", 9, status=9)
    assert figures(report["suppressed"]) == taken
    assert report["bytes"] == report["processes"][0]["bytes"] == 6431 - taken[0]


@pytest.mark.long
def test_valgrinds_own_rules_for_cxx(tmp_path):
    program = built("operators.cc")
    log = run("valgrind", "--leak-check=full", "--gen-suppressions=all", program, status=None).stderr
    (tmp_path / "rules").write_text("\n".join(re.findall(r"^\{.*?^\}", log, re.M | re.S)))
    report = report_of(program, "--suppress", tmp_path / "rules", "--error-exitcode", 9)
    assert report["suppressed"]["blocks"] > 0


@pytest.mark.parametrize("name", ["perl", "nginx"])
def test_real_programs_pass_once_their_leaks_are_accepted(tmp_path, name):
    (tmp_path / "conf").write_text(f"pid {tmp_path}/pid; events {{}}")
    command = {"perl": "perl -e 1", "nginx": f"/usr/sbin/nginx -t -e stderr -c {tmp_path}/conf"}[name]
    check = ("leaks", "-c", command, "--error-exitcode", 9)
    sonde(*check, "--json", "-o", tmp_path / "known", status=9)
    assert "leak: 0 new" in sonde(*check, "--baseline", tmp_path / "known").stdout
    (tmp_path / "rules").write_text({"perl": "leak:perl_\nleak:Perl_", "nginx": "leak:ngx_"}[name])
    assert re.search(r"Suppressed: another [1-9]", sonde(*check, "--suppress", tmp_path / "rules").stdout)


def test_a_baseline_of_the_first_release_fails_only_on_what_it_lacks(tmp_path):
    check = ("leaks", "-c", built("reach.c"), "--baseline")
    assert "0 new, 4 in the baseline" in sonde(*check, RELEASED, status=3).stdout
    text = RELEASED.read_text().replace("lose_through_freed", "other").replace('"line":', '"line":1')
    (tmp_path / "known").write_text(text.replace('"bytes":192,"blocks":4},"poss', '"bytes":48,"blocks":1},"poss'))
    shown = sonde(*check, tmp_path / "known", status=1).stdout
    assert re.findall(r"^  (\d+) bytes.*, new$", shown, re.M) == ["240", "111"]


@pytest.mark.parametrize(
    "option, text, message",
    [
        ("--suppress", "\nmain", "bad:2: expected function:"),
        ("--suppress", "{\nname\nMemcheck:Leak\nfun:malloc", "expected frames, and then }"),
        ("--baseline", '{"stacks": [', "is not a whole leak report"),
    ],
)
def test_a_bad_file_is_refused_before_the_command_runs(tmp_path, option, text, message):
    (tmp_path / "bad").write_text(text)
    result = sonde("leaks", "-c", "echo ran", option, tmp_path / "bad", status=1)
    assert message in result.stderr and result.stdout == ""


def test_pprof_and_folded_frames(tmp_path):
    profile = tmp_path / "heap.pprof"
    text = sonde("leaks", "-c", built("reach.c"), "--pprof", profile, status=3).stdout
    assert re.search(r"lose_last at .*\n +main at .*\n +\(3 frames of standard libraries\)\n", text)
    assert sonde("diff", profile, RELEASED).stdout.startswith("6.28 KiB before, 6.28 KiB after")
    assert "_start" in sonde("leaks", "-c", built("reach.c"), "--all-frames", status=3).stdout
