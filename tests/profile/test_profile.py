"""sonde profile on programs whose time is planted."""

import json
import re
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import PROGRAMS, SONDE, Process, program, run, sonde, wait_until
from support.loopback import free_port
from support.php import fpm_site

SOURCES = PROGRAMS / "profile"
RATE = "--hz", 2999


def read_folded(text):
    rows = (line.rsplit(" ", 1) for line in text.splitlines())
    return Counter({tuple(frames.split(";")): int(weight) for frames, weight in rows})


def weight(stacks, *names):
    return sum(value for frames, value in stacks.items() if set(names) <= set(frames))


def line_of(source, mark):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if mark in line)


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat", encoding="ascii") as stat:
        return sum(map(int, stat.read().rsplit(")", 1)[1].split()[11:13])) / 100


@contextmanager
def profiling(*arguments):
    with Process(SONDE, "profile", *arguments) as profiler:
        profiler.wait_for("profiling", "stderr")
        yield profiler


def profile_running(command, *arguments, seconds=1.5):
    """Measured in the target's CPU time, so that a busy machine gives as many samples."""
    with Process(*command) as target:
        target.wait_for("running", "stderr")
        with profiling("-p", target.pid, *RATE, *arguments) as profiler:
            until = cpu_seconds(target.pid) + seconds
            wait_until(lambda: cpu_seconds(target.pid) >= until)
            return profiler.interrupt()


def command_for(source, folder, *options):
    if source.endswith(".c"):
        return [program("profile/split.c"), 100]
    if source.endswith(".php"):
        return ["php", "-n", SOURCES / source, 100]
    run("javac", "-d", folder, SOURCES / source)
    return ["java", *options, "-cp", folder, "Split"]


def shares_of(command):
    """Percentages: of each function with what it calls, and of each line that is on top."""
    profile = json.loads(profile_running(command, "--json").stdout)
    shares = Counter()
    assert profile["total"] > 2000
    for stack in profile["stacks"]:
        top = stack["frames"][0]
        names = {frame["function"].removeprefix("Split.") for frame in stack["frames"]}
        names.add((Path(top.get("file", "")).name, top.get("line")))
        shares.update(dict.fromkeys(names, 100 * stack["samples"] / profile["total"]))
    return shares


@pytest.mark.parametrize("source", ["split.c", "split.php", "Split.java"])
def test_planted_split_and_top_line(source, tmp_path):
    shares = shares_of(command_for(source, tmp_path))
    for name, planted in ("heavy", 70), ("medium", 20), ("light", 10):
        assert shares[name] == pytest.approx(planted, abs=3)
    if source == "Split.java":  # by default, C2 records lines only for calls and safepoints
        options = "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"
        shares = shares_of(command_for(source, tmp_path, *options))
    assert shares[source, line_of(source, "hot line")] > 65


def test_table_of_a_command():
    table = sonde("profile", *RATE, "-c", f"{program('profile/split.c')} 0.3").stdout
    assert re.match(r"CPU profile of split \(\d+\): \d+ samples at 2999 Hz in ", table)
    assert re.search(rf"^ +(9\d|100)\.\d% .* mix  \S*split.c:{line_of('split.c', 'hot line')}$", table, re.M)
    assert re.search(rf"% .* heavy  \S*split.c:{line_of('split.c', 'heavy line')}$", table, re.M)


def test_children_are_followed_and_kernel_frames_are_on_top():
    command = "sh -c 'dd if=/dev/zero of=/dev/null bs=1M count=20000; true'"
    stacks = read_folded(sonde("profile", *RATE, "--folded", "--by", "process", "-c", command).stdout)
    heaviest = stacks.most_common(1)[0][0]
    assert heaviest[0] == "dd"
    assert heaviest.index("__libc_start_main") < heaviest.index("read") < heaviest.index("vfs_read")


def test_without_a_target_every_process_of_the_namespace_is_grouped():
    script = f"{program('profile/split.c')} 100 & exec {SONDE} profile --hz 999 --folded --duration 1s"
    stacks = read_folded(run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script).stdout)
    assert {frames[0] for frames in stacks} == {"split"}
    assert weight(stacks, "main", "heavy") > 0


def test_php_native_and_kernel_frames_in_one_stack():
    code = 'function fill() { fread(fopen("/dev/urandom", "r"), 1 << 20); } for ($i = 0; $i < 60; $i++) fill();'
    stacks = read_folded(sonde("profile", *RATE, "--folded", "-c", f"php -n -r '{code}'").stdout)
    heaviest = stacks.most_common(1)[0][0]
    places = [heaviest.index(name) for name in ("execute_ex", "fill", "fread", "read", "vfs_read")]
    assert places == sorted(places)


def test_real_pprof_reads_it_back(tmp_path):
    path = tmp_path / "split.pprof"
    command = f"{program('profile/split.c')} 0.3"
    stacks = read_folded(sonde("profile", *RATE, "--folded", "--lines", "--pprof", path, "-c", command).stdout)
    top = run("go", "tool", "pprof", "-top", "-lines", "-sample_index=samples", path)
    assert f"of {sum(stacks.values())} total" in top.stdout
    place = f"split.c:{line_of('split.c', 'heavy line')}"
    row = rf" {weight(stacks, f'heavy ({place})')} +\S+ +heavy \S*{place}"
    assert re.search(row, top.stdout), top.stdout

    (tmp_path / "split.folded").write_text("".join(f"{';'.join(k)} {v}\n" for k, v in stacks.items()))
    run("go", "tool", "pprof", "-proto", "-output", tmp_path / "again.pprof", path)
    for saved in path, tmp_path / "again.pprof":
        assert "No function has changed" in sonde("diff", saved, tmp_path / "split.folded").stdout


def test_off_cpu_counts_every_thread_for_the_whole_time():
    with Process(program("profile/waits.c")) as target:
        target.wait_for("running", "stderr")
        arguments = "--off-cpu", "--by", "thread", "--json", "--duration", "1s"
        profile = json.loads(sonde("profile", "-p", target.pid, *arguments).stdout)
    stacks = Counter()
    for stack in profile["stacks"]:
        stacks[tuple(frame["function"] for frame in stack["frames"])] += stack["microseconds"]
    whole = pytest.approx(profile["duration_ns"] / 1000, rel=0.15)
    assert weight(stacks, "napper thread", "napper") == whole
    assert weight(stacks, "stuck thread", "stuck", "[since before the start]") == whole
    assert weight(stacks, "waits", "main") == whole
    assert weight(stacks, "nap", "do_nanosleep") > weight(stacks, "doze", "do_nanosleep") > 0
    assert not any("bpf" in name for frames in stacks for name in frames)


def test_off_cpu_table():
    table = sonde("profile", "--off-cpu", "-c", "php -n -r 'function rest() { usleep(500000); } rest();'")
    assert re.search(r"\d+ ms \(\d+\.\d%\) in:\n(    .*\n)*    usleep.*\n    rest  Command line code:1", table.stdout)


@pytest.fixture(name="site")
def serve_site():
    port = free_port()
    with Process("php", "-n", "-S", f"127.0.0.1:{port}", SOURCES / "site.php") as server:
        server.wait_for("started", "stderr")

        def profile(*arguments):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with profiling("-p", server.pid, "--folded", *arguments) as profiler:
                for path in ["/cart/1?x=1", "/search?q=a"] * 4:
                    direct.open(f"http://127.0.0.1:{port}{path}").close()
                return read_folded(profiler.interrupt().stdout)

        yield profile


def test_grouped_by_uri(site):
    stacks = site(*RATE, "--by", "uri")
    assert weight(stacks, "/cart/1", "cart") == weight(stacks, "cart") > 0
    assert weight(stacks, "/search", "search") == weight(stacks, "search") > 0


def test_a_pool_with_recycled_workers_behind_a_front_controller():
    with fpm_site(requests_per_worker=2) as pool:
        with profiling("-p", pool.master.pid, "--off-cpu", "--by", "uri", "--folded") as profiler:
            first_workers = set(pool.workers())
            for _ in range(12):
                pool.get("/fast")
            assert set(pool.workers()) != first_workers
            for _ in range(5):
                pool.get("/slow?page=2")
            stacks = read_folded(profiler.interrupt().stdout)
    assert weight(stacks, "/slow", "App\\Repo::find", "usleep") == weight(stacks, "usleep") > 0


def test_waits_filtered_by_uri(site):
    stacks = site("--off-cpu", "--uri", "/cart/*")
    assert weight(stacks, "cart", "usleep") >= 4 * 19000
    assert weight(stacks, "search") == 0


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--hz", "0"], 2, "--hz must be from 1 to 5000"),
        (["--by", "colour"], 2, "--by takes process, thread or uri"),
        (["--folded", "--json"], 2, "choose one"),
        (["--flamegraph", "/nonexistent/a.html"], 1, "cannot write /nonexistent/a.html"),
    ],
)
def test_bad_options(arguments, status, message):
    assert message in sonde("profile", "-c", "true", *arguments, status=status).stderr


def test_an_idle_target_is_explained():
    with Process("cat") as target:
        target.send()
        target.read_line()
        assert "--off-cpu" in sonde("profile", "-p", target.pid, "--duration", "100ms").stderr
