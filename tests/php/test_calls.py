"""The php provider's function probes, on php-cli."""

import json
import os
import shlex
import signal
from collections import Counter
from pathlib import Path

import pytest
from support.harness import SONDE, Process, run, sonde, tracing, wait_until
from support.php import DEBIAN, OPCACHE, SCRIPTS, VERSIONS, php

CACHES = pytest.mark.parametrize("settings", [(), OPCACHE], ids=["plain", "opcache"])
COUNT = """
php$target::*t_*:entry, php$target::*t_*:return, php$target::*t_*:unwind, php$target::closure-*:
{ @[probename, probemod, probefunc] = count(); }
END { printa("count %s %s::%s %@d\\n", @); }
"""


def trace(script, program, version=DEBIAN, settings=(), **options):
    command = shlex.join([*php(version, *settings), str(SCRIPTS / program)])
    return sonde("-qn", script, "-c", command, **options)


def assert_counts(output, report):
    """The trace's counts for App's functions equal the script's own."""
    counts = {name: Counter() for name in ("entry", "return", "unwind")}
    for line in output.splitlines():
        if line.startswith("count "):
            _, probe, function, count = line.split()
            if function.startswith(("App", "::App", "::closure")):
                counts[probe][function.removeprefix("::")] = int(count)
    assert len(report["calls"]) >= 19
    assert counts["entry"] == counts["return"] == report["calls"]
    assert counts["unwind"] == report["unwound"]


@CACHES
@pytest.mark.parametrize("version", VERSIONS)
def test_counts_equal_the_scripts_own(version, settings):
    output = trace(COUNT, "calls.php", version, settings).stdout
    assert_counts(output, json.loads(output.splitlines()[0]))


@CACHES
@pytest.mark.parametrize("version", VERSIONS)
def test_counts_in_a_running_process(version, settings):
    with Process(*php(version, *settings), SCRIPTS / "calls.php", "wait") as target:
        untraced = target.read_line()
        for _ in range(2):
            with tracing(COUNT, "-p", target.pid) as tracer:
                target.send()
                assert target.read_line() == untraced
                assert_counts(tracer.interrupt().stdout, json.loads(untraced))


def test_two_sondes_share_a_process_and_it_outlives_both():
    with Process(*php(DEBIAN, *OPCACHE), SCRIPTS / "calls.php", "wait") as target:
        untraced = target.read_line()
        with tracing(COUNT, "-p", target.pid) as first, tracing(COUNT, "-p", target.pid) as second:
            target.send()
            assert target.read_line() == untraced
            second.popen.send_signal(signal.SIGKILL)
            assert_counts(first.interrupt().stdout, json.loads(untraced))
        for _ in range(2):
            target.send()
            assert target.read_line() == untraced
        with open(f"/proc/{target.pid}/maps", encoding="utf-8") as maps:
            assert "php-channel" not in maps.read()


def test_an_idle_process_takes_any_number_of_sondes():
    with Process(*php(), SCRIPTS / "calls.php", "wait") as target:
        untraced = target.read_line()
        for _ in range(10):
            sonde("-qn", "php$target::*t_fib:entry {} BEGIN { exit(0); }", "-p", target.pid)
        with tracing(COUNT, "-p", target.pid) as tracer:
            target.send()
            target.read_line()
            assert_counts(tracer.interrupt().stdout, json.loads(untraced))


@pytest.mark.parametrize("version", VERSIONS)
def test_arguments_and_return_values(version):
    script = """
    php$target::mixed_values:entry
    { printf("%d %s %d %d %s %d %d %d\\n", arg0, copyinstr(arg1), arg2, arg3, copyinstr(arg4),
             arg5, arg6, arg7); }
    php$target::extra:entry { printf("%d %d %d\\n", arg0, arg1, arg2); }
    php$target::by_reference:entry { printf("%d\\n", arg0); }
    php$target::by_reference:return { printf("line %d: %d\\n", arg0, arg1); }
    php$target::letters:entry, php$target::letters:resume { printf("%s\\n", probename); }
    php$target::md5:entry { printf("md5 %s\\n", copyinstr(arg0)); }
    php$target::mixed_values:return, php$target::letters:suspend, php$target::md5:return,
    php$target:datetimeimmutable:format:return
    { printf("%s %s\\n", probefunc, copyinstr(arg1)); }
    php$target::fails:unwind, php$target::str_repeat:unwind, php$target::quits:unwind
    { printf("%s %s\\n", probefunc, copyinstr(arg0)); }
    """
    assert trace(script, "values.php", version).stdout.strip().splitlines() == [
        "-42 hello 1 3 ArrayObject 2 7 0",
        "mixed_values olleh",
        "10 20 30",
        "5",
        "line 6: 6",
        "entry",
        "resume",
        "letters a",
        "resume",
        "letters b",
        "resume",
        "letters end",
        "md5 hello",
        "md5 5d41402abc4b2a76b9719d911017c592",
        "format 2001",
        "fails DomainException",
        *([] if version == "7.4" else ["str_repeat ValueError"]),
        "quits exit",
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_probes_of_phps_own_dtrace_support(version):
    script = """
    php*:::request-* { printf("%s %s\\n", probename, basename(copyinstr(arg0))); }
    php*:::compile-file-* { printf("%s %s\\n", probename, basename(copyinstr(arg1))); }
    php*:::execute-* { printf("%s %s:%d\\n", probename, basename(copyinstr(arg0)), arg1); }
    php*:::function-* /copyinstr(arg0) == "total"/
    { printf("%s %s%s%s %s:%d\\n", probename, copyinstr(arg3), copyinstr(arg4), copyinstr(arg0),
             basename(copyinstr(arg1)), arg2); }
    php*:::exception-* { printf("%s %s\\n", probename, copyinstr(arg0)); }
    php*:::error { printf("error %s %s:%d\\n", copyinstr(arg0), basename(copyinstr(arg1)), arg2); }
    """
    lines = trace(script, "events.php", version).stdout.strip().splitlines()
    # From 8.1 on, PHP does not execute a file that only declares a class.
    assert [line for line in lines if "Repo.php:" not in line] == [
        "request-startup events.php",
        "compile-file-entry events.php",
        "compile-file-return events.php",
        "execute-entry events.php:11",
        "compile-file-entry Repo.php",
        "compile-file-return Repo.php",
        "execute-entry events.php:6",
        "function-entry Cart::total events.php:6",
        *([] if version == "7.4" else ["error empty cart events.php:6"]),
        "execute-entry events.php:11",
        "execute-return events.php:11",
        "exception-thrown RangeException",
        "function-return Cart::total events.php:6",
        "execute-return events.php:6",
        "exception-caught RangeException",
        "execute-return events.php:11",
        "request-shutdown events.php",
    ]


def test_php_7_tells_of_errors_that_no_handler_takes():
    command = shlex.join([*php("7.4", "display_errors=0"), "-r", "echo $missing;"])
    script = 'php$target:::error { printf("%s:%d", copyinstr(arg0), arg2); }'
    assert sonde("-qn", script, "-c", command).stdout.strip() == "Undefined variable: missing:1"


def test_a_fatal_error_unwinds_open_calls():
    script = 'php$target::inner:, php$target::outer: { printf("> %s %s\\n", probefunc, probename); }'
    lines = trace(script, "fatal.php").stdout.splitlines()
    assert [line[2:] for line in lines if line.startswith("> ")] == [
        *("outer entry", "inner entry"),
        *("inner unwind", "inner return", "outer unwind", "outer return"),
        *("outer entry", "inner entry", "inner return", "outer return"),
    ]


def test_listing_changes_nothing():
    with Process(*php(), SCRIPTS / "calls.php", "wait") as target:
        target.read_line()
        listing = sonde("-ln", "php$target:App\\*::entry", "-p", target.pid).stdout
        assert [line.split()[2:4] for line in listing.splitlines() if "t_find" in line] == [
            ["App\\Repo", "t_find"]
        ]
        with open(f"/proc/{target.pid}/maps", encoding="utf-8") as maps:
            assert "memfd:sonde-" not in maps.read()


def test_a_glob_without_a_target_means_every_running_php(tmp_path):
    """In a namespace that holds only two PHPs of ours. sonde must skip the one with read-only code."""
    loop = "function beat() { usleep(1000); } echo 'up', PHP_EOL; for (;;) beat();"
    protected = (*OPCACHE, "opcache.protect_memory=1")
    script = 'php*:::function-entry { printf("%s\\n", copyinstr(arg0)); exit(0); }'
    shell = f"""
    mkfifo up; exec 3<>up
    {shlex.join([*php(), "-r", loop])} >&3 & read -r _ <&3
    {shlex.join([*php(DEBIAN, *protected), "-r", loop])} >&3 & read -r _ <&3
    {shlex.join([str(SONDE), "-qn", script])}
    """
    result = run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", shell, cwd=tmp_path)
    assert result.stdout.split()[0] == "beat"
    assert "skipped" in result.stderr and "opcache.protect_memory=0" in result.stderr


def count_entries(pattern, code, version=DEBIAN, settings=()):
    script = f'php$target:{pattern}:entry {{ @[probemod, probefunc] = count(); }}'
    command = shlex.join([*php(version, *settings), "-r", code])
    rows = map(str.split, sonde("-qn", script, "-c", command).stdout.splitlines())
    return {"::".join(row[:-1]): int(row[-1]) for row in rows if row}


def test_code_that_is_not_in_a_plain_function():
    code = """
    eval('function x_evaluated() {}'); x_evaluated();
    if ($argc) { function x_conditional() {} } x_conditional();
    $object = new class { function x_anonymous() {} }; $object->x_anonymous();
    $callable = x_evaluated(...); $callable();
    """
    assert count_entries(":x_*", code) == {
        "x_evaluated": 2,
        "x_conditional": 1,
        "class@anonymous::x_anonymous": 1,
    }
    hooked = "class Box { public int $size { get => $this->size + 1; } } $b = new Box; $b->size = 1;"
    assert count_entries("Box:", hooked + "$b->size;", "8.5") == {"Box::$size::get": 1}


def test_preloaded_functions():
    preload = f"opcache.preload={SCRIPTS / 'site/Repo.php'}"
    settings = (*OPCACHE, preload, "opcache.preload_user=root")
    code = "(new App\\Repo)->find(1, '/');"
    assert count_entries("App*:find", code, "8.5", settings) == {"App\\Repo::find": 1}


def test_a_call_that_began_before_sonde_is_not_counted():
    code = """
    function step() { return fgets(STDIN); }
    function forever() { do { echo "turn\\n"; } while (step()); }
    forever();
    """
    script = "php$target::forever:, php$target::step: { @[probefunc, probename] = count(); }"
    with Process(*php(), "-r", code) as target:
        target.read_line()
        wait_until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().split()[1:2] == ["0x0"])
        with tracing(script, "-p", target.pid) as tracer:
            target.send("\n")
            target.finish()
            assert tracer.finish().stdout.split() == ["step", "entry", "2", "step", "return", "2"]


def test_a_stopped_sonde_holds_php_up_once_and_owns_up():
    code = """
    echo "ready\\n"; fgets(STDIN);
    for ($i = 0; $i < 50; $i++) eval("function late_$i() {} late_$i();");
    echo "done\\n"; fgets(STDIN);
    """
    with Process(*php(), "-r", code) as target:
        target.read_line()
        with tracing("php$target::late_*:entry {}", "-p", target.pid) as tracer:
            tracer.popen.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, tracer.pid, os.WSTOPPED)
            target.send()
            assert target.read_line() == "done"
            tracer.popen.send_signal(signal.SIGCONT)
            assert "50 PHP calls were missed" in tracer.interrupt().stderr


COUNT_LATE = 'BEGIN { printf("Ctrl-C ends it\\n"); } php$target::late_*:entry { @ = count(); }'


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["left", "killed"])
@pytest.mark.parametrize(
    "words", [("-qn", COUNT_LATE), ("latency", "\\late_*")], ids=["probes", "latency"]
)
def test_a_filter_that_comes_after_the_agent_finds_no_call_of_its(words, ending):
    with Process(*php(DEBIAN, "extension=ffi"), SCRIPTS / "sandboxed.php") as target:
        target.wait_for("ready")
        with Process(SONDE, *words, "-p", target.pid) as tracer:
            tracer.wait_for("Ctrl-C", "stderr" if words[0] == "latency" else "stdout")
            target.send()
            assert target.read_line() == "sandboxed"
            for number in range(3):
                target.send()
                assert target.read_line() == str(number)
            tracer.popen.send_signal(ending)
            report = tracer.finish().stdout
        assert ending == signal.SIGKILL or report.count("late_") >= 3 or report.split() == ["3"], report
        target.send()
        ended = target.finish()
        assert (ended.stdout, ended.returncode) == ("3\n", 0)


def test_sondes_that_come_and_go_leave_no_addresses_taken():
    def mapped_kib():
        return int(Path(f"/proc/{target.pid}/status").read_text().split("VmSize:")[1].split()[0])

    with Process(*php(), SCRIPTS / "calls.php", "wait") as target:
        untraced = target.read_line()
        before_kib = mapped_kib()
        for ending in (signal.SIGKILL, signal.SIGKILL, signal.SIGINT):
            with tracing(COUNT, "-p", target.pid) as tracer:
                target.send()
                assert target.read_line() == untraced
                tracer.popen.send_signal(ending)
                tracer.finish()
        assert mapped_kib() - before_kib < 4096  # the agent itself
