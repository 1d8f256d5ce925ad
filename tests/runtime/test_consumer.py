"""Records and aggregations under load, and what becomes of the output."""

import json
import os
import re
import signal

import pytest

from support.harness import SONDE, Process, program, sonde, tracing

EMIT = "pid$target:a.out:emit:entry"


@pytest.fixture(scope="module")
def emitter():
    return program("runtime/emitter.c")


def counted(noun, errors):
    return sum(map(int, re.findall(rf"(\d+) {noun}s? on CPU", errors)))


def test_records_are_in_time_order_across_threads(emitter):
    script = EMIT + ' { printf("%d\\n", timestamp); }'
    result = sonde("-b", "16m", "-qn", script, "-c", f"{emitter} count 50000 4")
    times = list(map(int, result.stdout.split()))
    assert len(times) == 200000 and times == sorted(times)


def test_every_record_is_printed_or_counted(emitter):
    script = EMIT + ' { printf("%d\\n", arg0); }'
    result = sonde("-b", "4k", "-qn", script, "-c", f"{emitter} count 100000 2")
    drops = counted("drop", result.stderr)
    assert drops > 0 and drops + len(result.stdout.split()) == 200000


def test_every_update_is_kept_or_counted(emitter):
    script = EMIT + ' { @[arg0] = count(); } END { printa("%@d\\n", @); }'
    result = sonde("-x", "aggsize=1k", "-qn", script, "-c", f"{emitter} count 100000")
    drops = counted("aggregation drop", result.stderr)
    assert drops > 0 and drops + sum(map(int, result.stdout.split())) == 100000


@pytest.mark.parametrize("forget", ["clear(@);", "trunc(@);"])
def test_printing_and_forgetting_loses_nothing(emitter, forget):
    script = f"""{EMIT} {{ @[arg0 % 7] = count(); }}
                 tick-2ms, END {{ printa("%@d\\n", @); {forget} }}"""
    counts = sonde("-qn", script, "-c", f"{emitter} count 100000 3").stdout.split()
    assert len(counts) > 7 and sum(map(int, counts)) == 300000


@pytest.mark.parametrize(
    "key, options",
    [
        ("arg0 - 9000", []),
        ("arg0 - 9000", ["-x", "aggsortkey"]),
        ('strjoin("/some/long/folder/", lltostr(arg0))', ["-x", "aggsortrev"]),
    ],
)
def test_large_aggregations_are_sorted(emitter, key, options):
    is_text = key.startswith("str")
    script = f"{EMIT} {{ @[{key}] = sum(arg0 * 7919 % 1000 - 500); }}"
    lines = sonde("-qn", script, *options, "-c", f"{emitter} count 20000").stdout.splitlines()[1:]
    rows = [
        (f"/some/long/folder/{n}" if is_text else n - 9000, n * 7919 % 1000 - 500)
        for n in range(20000)
    ]
    if "aggsortkey" not in options:
        rows.sort(key=lambda row: row[::-1], reverse="aggsortrev" in options)
    assert [line.split() for line in lines] == [[str(k), str(v)] for k, v in rows]


def test_first_keys_from_an_interrupt_are_not_dropped():
    script = f'tick-10ms {{ {"@[n++] = count(); a[n] = 1; " * 20} exit(0); }}'
    result = sonde("-qn", script)
    assert (len(result.stdout.split()), result.stderr) == (40, "")


def test_ring_policy_keeps_the_newest(emitter):
    script = EMIT + ' { printf("%d\\n", arg0); }'
    result = sonde("-x", "bufpolicy=ring", "-b", "4k", "-qn", script, "-c", f"{emitter} count 5000")
    numbers = list(map(int, result.stdout.split()))
    assert numbers == list(range(5000 - 4096 // 40, 5000))  # each record takes 40 bytes


@pytest.mark.parametrize("rate", ["1000", "1e9"])
def test_fill_policy_keeps_the_oldest_and_stops(emitter, rate):
    script = EMIT + ' { printf("%d\\n", arg0); n++; } END { printf("%d", n); }'
    result = sonde("-xbufpolicy=fill", "-b4k", "-qn", script, "-c", f"{emitter} rate {rate} 500")
    *numbers, fired = map(int, result.stdout.split())
    # Each takes 40 bytes: its size, its header and its value. The 103rd fills the buffer.
    assert numbers == list(range(103))
    late = sum(map(int, re.findall(r"(\d+) records? came after", result.stderr)))
    assert len(numbers) + late + counted("drop", result.stderr) == fired


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_output_is_prompt_and_a_signal_runs_end(emitter, number):
    script = EMIT + ' { printf("%s\\n", copyinstr(arg1)); @ = count(); } END { printf("end\\n"); }'
    with Process(emitter) as target:
        target.send("before")
        target.wait_for("emitted 0")
        with tracing(script, "-p", target.pid) as tracer:
            target.send("during")
            assert tracer.read_line() == "during"
            tracer.popen.send_signal(number)
            result = tracer.finish()
        assert (result.returncode, result.stdout.split()) == (0, ["end", "1"])
        target.send("after")
        target.wait_for("emitted 2")


def test_control_characters_from_a_target_are_escaped(emitter):
    script = EMIT + ' { bold = "\\033[1m"; printf("%s%s\\n", bold, copyinstr(arg1)); exit(0); }'
    raw = "a\x1b]0;x\a\r\té"
    for options, expected in (([], "a\\x1b]0;x\\x07\\x0d\té"), (["-xrawstrings"], raw)):
        with Process(SONDE, "-qn", script, "-c", emitter, *options) as tracer:
            tracer.send(raw)
            assert f"\x1b[1m{expected}\n" in tracer.finish().stdout


def test_ends_when_all_targets_have(emitter):
    with Process(emitter) as first, Process(emitter) as second:
        for target in (first, second):
            target.send()
            target.wait_for("emitted")
        with tracing(EMIT + " { @ = count(); }", "-p", first.pid, "-p", second.pid) as tracer:
            first.send()
            first.finish()
            second.send()
            second.finish()
            assert tracer.finish().stdout.split() == ["2"]


def test_a_child_does_not_outlast_the_session():
    result = sonde("-qn", "BEGIN { trace($target); }", "--duration", "50ms", "-c", "sleep 100")
    pid = int(result.stdout)
    assert not os.path.exists(f"/proc/{pid}")


def test_closed_output_ends_the_run():
    with Process(SONDE, "-qn", 'tick-1ms { printf("tick\\n"); }') as tracer:
        tracer.wait_for("tick")
        tracer.popen.stdout.close()
        assert tracer.popen.wait(30) == 0
        assert tracer.popen.stderr.read() == b""


def test_full_output_is_an_error():
    assert "No space left" in sonde("-o", "/dev/full", "-n", "BEGIN", status=1).stderr
    assert "No space left" in sonde("profile", "-o", "/dev/full", "-c", "true", status=1).stderr


def test_blocked_output_drops_and_leaves_the_target_alone(emitter):
    script = EMIT + ' { printf("%100d\\n", arg0); }'
    with Process(SONDE, "-b", "64k", "-qn", script, "-c", f"{emitter} count 200000") as tracer:
        early = []
        while "sent 200000" not in (line := tracer.read_line("stderr")):
            early.append(line)
        result = tracer.finish()
    drops = counted("drop", "".join(early) + result.stderr)
    assert drops > 0 and drops + len(result.stdout.split()) == 200000


def test_blocked_output_does_not_hold_off_termination(emitter):
    script = EMIT + ' { printf("%1000d\\n", arg0); }'
    with Process(SONDE, "-b", "4k", "-qn", script, "-c", f"{emitter} rate 50000 50") as tracer:
        for _ in range(2):
            tracer.wait_for("drops on CPU", "stderr")
        tracer.popen.terminate()
        assert tracer.popen.wait(30) == 1
        assert "nothing was reading" in tracer.finish().stderr


def test_freopen_and_ftruncate(tmp_path):
    script = """BEGIN { printf("a"); freopen("log%d", 7); printf("lost"); ftruncate(); printf("b");
                        freopen(""); printf("c"); freopen("/no/such/file"); printf("d");
                        exit(0); }"""
    result = sonde("-wqn", script, cwd=tmp_path)
    assert (result.stdout, (tmp_path / "log7").read_text()) == ("acd\n", "b")
    assert "couldn't freopen()" in result.stderr


def test_json():
    script = """BEGIN { printf("%d \\"%s\\"", -1, "é\\n"); @a["k", 2] = sum(5); @b = quantize(3); }
                BEGIN { printa(@a); exit(0); }"""
    lines = sonde("-xoformat=json", "-n", script).stdout.splitlines()
    record, first, second = map(json.loads, lines)
    assert (record["name"], record["values"], record["text"]) == ("BEGIN", [-1, "é\n"], '-1 "é\n"')
    assert (first["name"], first["rows"]) == ("a", [{"keys": ["k", 2], "value": 5}])
    assert second["rows"] == [{"keys": [], "buckets": [{"value": 2, "count": 1}]}]


def test_times_are_local():
    script = 'BEGIN { printf("%Y|%T", 86400000000000, 86400000000000); exit(0); }'
    text = sonde("-qn", script, env=os.environ | {"TZ": "XYZ-2"}).stdout
    assert text == "1970 Jan  2 02:00:00|Fri, 02 Jan 1970 02:00:00 XYZ\n"


def test_symbols_merge_by_name(emitter):
    script = EMIT + """ { this->address = (uregs[R_PC] & ~63) + arg0;
                          @f[ufunc(this->address)] = count(); @m[umod(this->address)] = count(); }"""
    words = sonde("-qn", script, "-c", f"{emitter} count 5").stdout.split()
    assert words == ["emitter`emit", "5", "emitter", "5"]


def test_max_overhead_switches_off_only_what_is_dear(emitter):
    script = EMIT + ' { @ = count(); } tick-50ms { printf("tick\\n"); }'
    command = (SONDE, "--max-overhead", "0.5", "-qn", script, "-c", f"{emitter} rate 1e9 50")
    with Process(*command) as tracer:
        message = tracer.wait_for("switched off", "stderr")
        result = tracer.interrupt()
    assert ":emit:entry" in message and "tick" not in message + result.stderr
    assert int(result.stdout.split()[-1]) > 0


def test_advises_fastprobes_when_probes_dominate():
    words = ("-qn", "pid$target:a.out:work:entry { @ = count(); }", "-c")
    spinner = program("runtime/spinner.c")
    assert "-x fastprobes" in sonde(*words, f"{spinner} 200000").stderr
    assert sonde(*words, f"{spinner} 10").stderr == ""
