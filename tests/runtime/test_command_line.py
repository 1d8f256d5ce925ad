"""Flags, usage errors, exit statuses and the shape of messages."""

import json
import os
import re

import pytest

from support.harness import SONDE, Process, program, run, sonde

EXIT = "BEGIN { exit(0); }"


def test_help_has_options_and_examples():
    text = sonde("--help").stdout
    assert "-n PROGRAM" in text and "--max-overhead PERCENT" in text and "examples:" in text
    assert max(map(len, text.splitlines())) <= 100


def test_no_arguments_is_a_usage_error():
    assert sonde(status=2).stderr.startswith("usage: sonde")


def test_version():
    assert re.fullmatch(r"sonde \d+\.\d+\.\d+\n", sonde("-V").stdout)


@pytest.mark.parametrize(
    "words, message",
    [
        (["-y"], "unknown option -y"),
        (["--duraton", "1"], "Did you mean --duration?"),
        (["-n"], "-n needs a value"),
        (["-q"], "no probes specified"),
        (["-p", "12x", "-n", EXIT], "-p takes a process id, not '12x'"),
        (["-p", "", "-n", EXIT], "-p takes a process id"),
        (["--duration", "soon", "-n", EXIT], "--duration takes a time"),
        (["--max-overhead", "0", "-n", EXIT], "percentage above 0"),
        (["–n", EXIT], "not a hyphen"),
        (["-G", "-s", "probes.d"], "does not build them"),
        (["-h", "-s", "probes.d"], "does not build them"),
        ([__file__], "put -s before it"),
        (["laeks"], "sonde leaks"),
    ],
)
def test_usage_errors(words, message):
    assert message in sonde(*words, status=2).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        (["-x", "bufsze=1m"], "The nearest names are: bufsize"),
        (["-x", "bufsize=lots"], "failed to set -x bufsize: Invalid value"),
        (["-x", "bufpolicy=drop"], "switch fill ring"),
        (["-x", "cpu=60000"], "this machine's CPUs"),
        (["-p", "2147483647"], "failed to grab pid 2147483647: No such process"),
        (["-c", "/no/such/program"], "/no/such/program"),
        (["-o", "/no/such/folder/file"], "failed to open output file"),
        (["-s", "/no/such/script.d"], "/no/such/script.d"),
        (["-n", "BEGN"], "The nearest probes are:\n  dtrace:::BEGIN"),
        (["-n", "sycall::read:entry"], "The nearest probes are:\n  syscall::read:entry"),
        (["-n", 'BEGIN { system("true"); }'], "Allow them with -w"),
    ],
)
def test_failures_name_their_cause(words, message):
    assert message in sonde("-n", EXIT, *words, status=1).stderr


def test_exit_status_is_the_scripts():
    sonde("-qn", "BEGIN { exit(42); }", status=42)


def test_error_has_place_source_and_caret(tmp_path):
    (tmp_path / "bad.d").write_text('BEGIN\n{\n\ttrace("é"); trace(nothing);\n}\n')
    lines = sonde("-x", "errtags", "-s", "bad.d", status=1, cwd=tmp_path).stderr.splitlines()
    assert lines[0].startswith("sonde: bad.d:3:20: [D_IDENT_UNDEF] ")
    assert lines[1:3] == ['    \ttrace("é"); trace(nothing);', "    \t" + " " * 18 + "^"]


def test_default_output_and_match_count():
    result = sonde("-n", "BEGIN,END { trace(7); }", "-n", EXIT)
    assert re.sub(r"(?m)^ +\d+ ", "cpu ", result.stdout).splitlines() == [
        "CPU     ID                    FUNCTION:NAME",
        "cpu      1                           :BEGIN           7",
        "cpu      1                           :BEGIN ",
        "cpu      2                             :END           7",
        "",
    ]
    assert result.stderr.splitlines() == [
        "sonde: description 'BEGIN,END ' matched 2 probes",
        "sonde: description 'BEGIN ' matched 1 probe",
    ]


def test_called_dtrace(tmp_path):
    (tmp_path / "dtrace").symlink_to(SONDE)
    result = run(tmp_path / "dtrace", "leaks", "-n", "BEGIN { trace($$1); exit(0); }")
    assert "leaks" in result.stdout and result.stderr.startswith("dtrace: description")


@pytest.mark.parametrize("flags", ["-qs", "-q -s", "-x strsize=64 -qs"])
def test_interpreter_file(tmp_path, flags):
    script = tmp_path / "script.d"
    script.write_text(f'#!{SONDE} {flags}\nBEGIN {{ printf("%d %s", $1, $$2); exit(0); }}\n')
    script.chmod(0o755)
    assert run(script, "41", "words").stdout == "41 words\n"


def test_command_line_wins_over_pragma():
    script = '#pragma D option strsize=8\nBEGIN { trace("0123456789abc"); exit(0); }'
    assert sonde("-qn", script).stdout == "01234567\n"
    assert sonde("-qn", script, "-x", "strsize=10").stdout == "0123456789\n"


@pytest.mark.parametrize(
    "words, names",
    [
        (["-P", "dtrace"], ["BEGIN", "END", "ERROR"]),
        (["-m", "dtrace:"], ["BEGIN", "END", "ERROR"]),
        (["-f", "dtrace::"], ["BEGIN", "END", "ERROR"]),
        (["-n", "E*", "-n", "END"], ["END", "ERROR"]),
        (["-i", "2"], ["END"]),
    ],
)
def test_listing(words, names):
    heading, *rows = sonde("-l", *words).stdout.splitlines()
    assert heading == "   ID   PROVIDER            MODULE                          FUNCTION NAME"
    assert [row.split()[2] for row in rows if row.split()[1] == "dtrace"] == names


def test_listing_shows_argument_types():
    assert "\t\targs[0]: psinfo_t *\n" in sonde("-lvn", "proc:::create").stdout
    listed = json.loads(sonde("-lvn", "proc:::create", "-x", "oformat=json").stdout)
    assert (listed["provider"], listed["args"]) == ("proc", ["psinfo_t *"])


def test_listing_does_not_run_the_command(tmp_path):
    sonde("-ln", "BEGIN", "-c", f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


def test_compile_only_and_allow_no_match():
    assert sonde("-en", 'BEGIN { printf("ran"); exit(3); }').stdout == ""
    assert "matched 0 probes" in sonde("-Zn", "nothing:like:this:one", "-n", EXIT).stderr


def test_a_description_that_waits_in_vain_is_an_error():
    words = ("-qn", "pid$target:libnone::entry", "-n", "END { trace(7); }", "-c", "true")
    result = sonde(*words, status=1)
    assert result.stdout == "7\n"
    assert "does not match any probes" in result.stderr
    assert "does not match" not in sonde("-Z", *words).stderr


def test_waiting_is_announced():
    with Process(SONDE, "-qn", "pid$target:libnone::entry", "-c", "sleep 100") as tracer:
        assert "libnone" in tracer.wait_for("yet: waiting for more code", "stderr")


def test_stability_report():
    levels = re.findall(r"Names: (\w+)", sonde("-ven", "dtrace:::BEGIN { trace(1); }").stdout)
    assert levels == ["Stable", "Stable"]
    levels = re.findall(r"Names: (\w+)", sonde("-ven", "BEGIN { trace(curthread); }").stdout)
    assert levels == ["Unstable", "Private"]


def test_disassembly():
    code = sonde("-Sen", "BEGIN { @[timestamp] = sum(12345); }").stderr
    assert "Disassembly of clause 1, BEGIN" in code
    assert re.search(r"r\d = 12345\n", code) and "call bpf_map_update_elem" in code


def test_output_file_is_appended_to(tmp_path):
    for _ in range(2):
        assert sonde("-qo", tmp_path / "out", "-n", "BEGIN { trace(1); exit(0); }").stdout == ""
    assert (tmp_path / "out").read_text() == "1\n1\n"


def test_missing_privileges_are_named():
    drop = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", "--inh-caps=-all")
    errors = run(*drop, SONDE, "-n", EXIT, status=1).stderr
    assert "CAP_BPF and CAP_PERFMON" in errors and "sudo" in errors
    run(*drop, SONDE, "-en", EXIT)


def test_closed_standard_streams_are_harmless():
    sonde("-n", "BEGIN { exit(5); }", status=5, preexec_fn=lambda: os.closerange(0, 3))


def test_flow_indentation():
    script = "pid$target:a.out:main:entry, pid$target:a.out:main:return, pid$target::emit:entry"
    text = sonde("-Fn", script, "-c", f"{program('runtime/emitter.c')} count 1").stdout
    assert [line[4:].rstrip() for line in text.splitlines()[:3]] == [
        "FUNCTION",
        " -> main",
        "   -> emit",
    ]
    assert "<- main" in text.splitlines()[3]


@pytest.mark.parametrize(
    ("words", "status", "told"),
    [
        ("leaks --all-frames --json -c true", 2, "--all-frames is for the text report"),
        ("leaks --pin --suppress rules", 2, "make no report"),
        ("leaks --folded --top 3 -c true", 0, "--top has no effect"),
        ("profile --json --top 3 -c true", 0, "--top has no effect"),
    ],
)
def test_an_option_without_effect_is_not_passed_over(words, status, told):
    assert told in sonde(*words.split(), status=status).stderr
