"""sonde latency on native functions."""

import json
import math
import re

import pytest
from support.harness import SONDE, Process, program, run, sonde


def work(mode):
    return f"{program('latency/work.cc')} {mode}"


def objects(stdout):
    return [json.loads(line) for line in stdout.splitlines() if line.startswith("{")]


def timed(mode, *arguments):
    return objects(sonde("latency", "--json", "-c", work(mode), *arguments).stdout)[-1]


@pytest.mark.parametrize("how", [[], ["--fast"]])
def test_figures_agree_with_the_programs_own_clock(how):
    result = sonde("latency", "--json", *how, "-c", work("naps"), "nap")
    own = sorted(map(int, re.findall(r"own (\d+)", result.stdout)))
    (nap,) = objects(result.stdout)[-1]["functions"]
    assert nap["calls"] == 40 == sum(bucket["calls"] for bucket in nap["histogram"])
    assert sum(range(41)) * 1e6 < nap["total_ns"] <= sum(own) * 1.001
    for percent in (50, 90, 99):
        rank = math.ceil(40 * percent / 100)
        assert rank * 1e6 * 0.98 < nap[f"p{percent}_ns"] < own[rank - 1] * 1.02
    assert 0 < nap["floor_ns"] < 1e6 < nap["min_ns"] <= own[0]


def test_percentiles_are_within_two_percent_of_the_exact_times():
    *calls, summary = objects(
        sonde("latency", "--json", "--slower-than", "1ns", "-c", work("naps"), "nap").stdout
    )
    exact = sorted(call["duration_ns"] for call in calls)
    (nap,) = summary["functions"]
    assert (nap["min_ns"], nap["max_ns"], nap["total_ns"]) == (exact[0], exact[-1], sum(exact))
    for percent in (50, 90, 99):
        assert nap[f"p{percent}_ns"] == pytest.approx(exact[math.ceil(0.4 * percent) - 1], rel=0.02)


def test_the_table_and_a_function_that_was_never_called():
    printed = sonde("latency", "-c", work("recursion"), "a.out:descend", "unused").stdout
    assert re.search(r"CALLS +TOTAL +MIN +P50 +P90 +P99 +MAX +FUNCTION\n +5 .* ms  work:descend", printed)
    assert "|@" in printed and "probe floor" in printed
    assert "work:unused was never called" in printed


def test_recursion_is_timed_for_each_call():
    lines = sonde("latency", "--events", "-c", work("recursion"), "descend").stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["work"] * 5
    times = [int(line.split("\t")[2]) for line in lines]
    assert all(outer - inner >= 10e6 for inner, outer in zip([0, *times], times))


@pytest.mark.parametrize("how", [[], ["--fast"]])
def test_calls_that_throw_are_counted_apart(how):
    (fail,) = timed("failures", *how, "fail")["functions"]
    assert fail["calls"] - fail["exceptions"] == 6
    # In the process, only a later call shows that one has gone, and the last call here throws.
    assert (fail["abandoned"] + fail["exceptions"], fail["running"]) == ((3, 1) if how else (4, 0))


def test_intervals_and_a_call_that_is_still_running():
    with Process(program("latency/work.cc"), "input") as target:
        target.wait_for("waiting")
        command = ("latency", "--json", "--interval", "50ms", "-p", target.pid, "wait_for_input")
        with Process(SONDE, *command) as tracer:
            tracer.wait_for("timing 1 function", "stderr")
            for _ in range(3):
                target.send()
                target.wait_for("waiting")
            seen = 0
            while seen < 2:
                seen += sum(row["calls"] for row in json.loads(tracer.read_line())["functions"])
            summary = objects(tracer.interrupt().stdout)[-1]
    (waits,) = summary["functions"]
    assert (summary["type"], seen, waits["calls"], waits["running"]) == ("summary", 2, 2, 1)


def test_slow_calls_with_their_callers():
    printed = sonde(
        "latency", "--slower-than", "350ms", "--stack", "-c", work("requests"), "request"
    ).stdout
    assert len(re.findall(r" m?s  work:request  work \d+/\d+\n.*`request.*\n.*`main", printed)) == 2
    assert "198 calls took less than --slower-than" in printed


def test_breakdown_names_the_system_call():
    (request,) = timed("requests", "--breakdown", "--slower-than", "350ms", "request")["functions"]
    parts = request["breakdown"]
    assert parts["blocked_ns"]["clock_nanosleep"] > 590e6
    assert parts["on_cpu_ns"] > 190e6
    assert parts["on_cpu_ns"] + parts["waiting_for_cpu_ns"] + sum(parts["blocked_ns"].values()) == request["total_ns"]


def test_callees_are_those_of_the_slow_calls_only():
    (request,) = timed("requests", "--callees", "--slower-than", "350ms", "request")["functions"]
    callees = {callee["function"]: callee for callee in request["tree"]["callees"]}
    assert "quick" not in callees
    assert callees["nap"]["off_cpu_ns"] > 590e6
    assert callees["burn"]["on_cpu_ns"] == pytest.approx(200e6, rel=0.3)


@pytest.mark.parametrize(
    "flags, expected",
    [
        ([], r"work descend: 5 calls, total \d+ ns"),
        (["--events"], r"\A(work\t\d+\t\d+\n){5}\s*\Z"),
        (["--breakdown"], r"blocked \d+ ns in 'clock_nanosleep'"),
    ],
)
def test_the_printed_script_gives_the_same_answer(tmp_path, flags, expected):
    (tmp_path / "t.d").write_text(sonde("latency", "--print-script", *flags, "descend").stdout)
    assert re.search(expected, sonde("-s", tmp_path / "t.d", "-c", work("recursion")).stdout)


def test_inlined_copies_are_warned_of():
    result = sonde("latency", "-c", work("none"), "tiny")
    assert "work:tiny is also inlined in 1 place" in result.stderr


def test_a_wrong_name_lists_the_nearest():
    result = sonde("latency", "-c", work("none"), "a.out:descnd", status=1)
    assert "no function matches a.out:descnd\nThe nearest are: work:descend" in result.stderr


def test_fast_counts_what_probes_count_also_where_it_cannot_patch():
    def counts(*how):
        command = ("latency", "--json", *how, "-c", "php -n -r str_repeat(1,9);", "php:zend_hash_*")
        functions = objects(sonde(*command).stdout)[-1]["functions"]
        return {row["function"]: row["calls"] for row in functions}

    plain = counts()
    assert len(plain) > 10 and counts("--fast") == plain


def test_duration_ends_the_run():
    with Process("cat") as target:
        target.send("ready")
        target.wait_for("ready")
        printed = sonde("latency", "--duration", "100ms", "-p", target.pid, "libc:sync")
    assert "libc.so.6:sync was never called" in printed.stdout


@pytest.mark.parametrize(
    "arguments, fix", [(["-c", "true"], "name a function"), (["malloc"], "-p PID or -c COMMAND")]
)
def test_misuse(arguments, fix):
    assert fix in sonde("latency", *arguments, status=2).stderr


def test_fast_names_the_functions_of_a_glob_that_get_probes():
    errors = sonde("latency", "--fast", "-c", "true", "libc:_IO_*").stderr
    (line,) = (line for line in errors.splitlines() if "inside the process" in line)
    pattern = r"sonde: (\d+) of the (\d+) functions of libc:_IO_\* can't be timed inside the process, so they get probes: "
    found = re.match(pattern + r"(libc.so.6:_IO_[\w@.-]+, ){5}\.\.\.$", line)
    assert found and 5 < int(found[1]) < int(found[2]), line


def test_fast_says_that_a_library_which_is_not_loaded_gets_probes():
    errors = sonde("latency", "--fast", "-c", "true", "libz.so.1:inflate", status=None).stderr
    assert "libz.so.1:inflate can't be timed inside the process, so it gets probes: it is not loaded yet" in errors


def test_fast_maps_little_and_gives_it_back():
    def kib(label):
        with open(f"/proc/{target.pid}/status", encoding="ascii") as status:
            return int(status.read().split(label)[1].split()[0])

    with Process(program("latency/work.cc"), "input") as target:
        target.wait_for("waiting")
        before = kib("VmSize:")
        with Process(SONDE, "latency", "--fast", "-p", target.pid, "wait_for_input") as tracer:
            assert "timing 1 function" in tracer.read_line("stderr")
            for _ in range(2):
                target.send()
                target.wait_for("waiting")
            assert kib("VmSize:") - before < 2048  # the open calls take 1,028, and a function 177
            assert tracer.interrupt().returncode == 0
        with open(f"/proc/{target.pid}/maps", encoding="utf-8") as maps:
            assert not re.findall("sonde-timer-results|sonde-journal", maps.read())


def test_fast_skips_an_ifunc_of_a_glob_that_leads_into_the_vdso():
    result = sonde("latency", "--json", "--fast", "-c", work("naps"), "libc:get*y", "nap")
    assert re.search(r"skipping \S+gettimeofday:entry", result.stderr) and "work:nap" in result.stdout


def test_fast_skips_a_function_of_a_glob_that_probes_cannot_time_either():
    result = sonde("latency", "--json", "--fast", "-c", work("naps"), "a.out:*")
    assert "skipping" in result.stderr and "deregister_tm_clones" in result.stderr
    assert [row["calls"] for row in objects(result.stdout)[-1]["functions"] if row["function"].endswith(":nap")] == [40]


def test_callees_of_a_stack_that_is_cut_short_stay_marked():
    result = sonde("latency", "--callees", "--json", "-c", program("latency/deep.c"), "request")
    (request,) = json.loads(result.stdout.splitlines()[-1])["functions"]
    assert request["tree"]["callees"][0]["function"] == "[cut short]"


@pytest.mark.parametrize("how", [(), ("--fast",)], ids=["probes", "fast"])
def test_a_call_that_a_longjmp_may_have_left_is_owned_up_to(how):
    printed = sonde("latency", *how, "-c", program("latency/jumps.c"), "bail_out").stdout
    assert "2 calls ended in an exception or a jump" in printed
    assert re.search(r"1 call never returned.*\n  \(or left by .*a longjmp", printed)


@pytest.mark.parametrize("options", [[], ["--events"]])
def test_the_maps_that_are_made_early_are_those_that_it_needs(options, tmp_path):
    with Process("cat") as target:
        target.send("ready")
        target.wait_for("ready")
        latency = (SONDE, "latency", *options, "--duration", "1ms", "-p", target.pid, "libc:getpid")
        run("strace", "-f", "-e", "trace=bpf", "-o", tmp_path / "calls", *latency)
    made = re.findall(r'^(\d+) .*BPF_MAP_CREATE.*map_name="(\w+)"', (tmp_path / "calls").read_text(), re.M)
    (main_thread,) = (thread for thread, name in made if name == "state")
    early = {name for thread, name in made if thread != main_thread}
    assert early == {"records", "vars_64_8", "probe_names"}
    assert [name for thread, name in made if thread == main_thread and (name in early or "vars" in name)] == []
    assert any(name.startswith("agg") for _, name in made) == (not options)
