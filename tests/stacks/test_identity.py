"""Code keeps its name while files, classes and pids are reused, and what has gone is evicted."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import PROGRAMS, SONDE, Process, open_files, program, run, sonde, tracing
from support.machine import copies

REPLACEMENTS = {
    "renamed": "cp {} new.so && mv new.so plugin.so",
    "overwritten": "cp {} plugin.so",
    "overwritten with the same time": "cp {} plugin.so && touch -d 2020-01-01 plugin.so",
}
AT_GETPGID = "syscall::getpgid:entry /%s/ { @[%s] = count(); }"


def rows(text):
    """The words of each row of an aggregation that has a stack in its key."""
    return [re.sub(r"\+0x\w+", "", row).split() for row in re.split(r"(?<=\d)\n\n", text.strip())]


def reloading(how, tmp_path, *arguments, **flags):
    host = program("stacks/reloader.c")
    steps = []
    for name, size in ("first", 111), ("later", 222):
        build = program("stacks/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DBYTES={size}", *flags.get(name, []))
        steps.append(f"'{REPLACEMENTS[how].format(build)}'")
    return sonde(*arguments, "-c", f"{host} ./plugin.so {' '.join(steps)}", cwd=tmp_path).stdout


@pytest.mark.parametrize("how", REPLACEMENTS)
def test_a_replaced_library_in_a_script(how, tmp_path):
    found = rows(reloading(how, tmp_path, "-qn", AT_GETPGID % ("pid == $target", "ustack(4)")))
    assert sorted(row[1:] for row in found) == [
        [f"plugin.so`{name}", "plugin.so`plugin_run", "reloader`main", "1"] for name in ("first", "later")
    ]


def test_a_replaced_library_in_a_profile(tmp_path):
    """dlopen does not wait for a profile, so stacks are whole only once sonde has had its turn."""
    spin = ["-DSPIN_MS=600"]
    folded = reloading("overwritten", tmp_path, "profile", "--hz", "1999", "--folded", first=spin, later=spin)
    assert set(re.findall(r"main;plugin_run;(\w+) ", folded)) == {"first", "later"}


@pytest.mark.parametrize("how", ["renamed", "overwritten"])
@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["same layout", "other layout"])
def test_a_replaced_library_in_latency(how, flags, tmp_path):
    report = reloading(how, tmp_path, "latency", "plugin.so:first", "plugin.so:later", later=flags)
    assert sorted(re.findall(r"^ +(\d+) .* plugin.so:(\w+)$", report, re.MULTILINE)) == [("1", "first"), ("1", "later")]


@pytest.mark.parametrize("tracker", [[], ["--no-agent"]])
@pytest.mark.parametrize("how", ["renamed", "overwritten"])
def test_a_replaced_library_in_leaks(how, tracker, tmp_path):
    folded = reloading(how, tmp_path, "leaks", "--folded", *tracker)
    assert sorted(re.findall(r"plugin_run;(.*)", folded)) == ["first 111", "later 222"]


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.chmod(0o700)], ids=["deleted", "chmod"])
def test_the_next_stack_is_whole_after_a_change_to_the_inode(change, tmp_path):
    copy = Path(shutil.copy(program("stacks/commands.c"), tmp_path))
    with Process(copy) as target:
        target.wait_for("ready")
        with tracing(AT_GETPGID % ("pid == $target", "ustack()"), "-p", target.pid) as tracer:
            change(copy)
            target.send("plain")
            target.finish()
            [row] = rows(tracer.finish().stdout)
    assert (row[1], row[-2]) == ("commands`checkpoint", "commands`_start")


@contextmanager
def container(tmp_path):
    """commands.c with a library loaded, both on overlayfs in a mount namespace of their own."""
    for folder in "lower", "upper", "work", "top":
        (tmp_path / folder).mkdir()
    library = program("stacks/library.c", "-shared", "-fPIC", name="libcall.so")
    shutil.copy(library, tmp_path / "lower")
    shutil.copy(program("stacks/commands.c"), tmp_path / "lower")
    mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none top"
    with Process("unshare", "--mount", "sh", "-c", f"{mount} && cd top && exec ./commands", cwd=tmp_path) as target:
        target.wait_for("ready")
        call_library(target)
        yield target


def call_library(target):
    target.send("library ./libcall.so")
    target.wait_for("done")


def change_library(target, change):
    other = program("stacks/library.c", "-shared", "-fPIC", "-Dlibrary_call=library_fake", name="libcall.so")
    run("sh", "-c", f"cd /proc/{target.pid}/cwd && {change.format(other)}")


CHANGES = ["chmod 700 libcall.so", "rm libcall.so commands", "cp {} new && mv new libcall.so", "cp {} libcall.so"]


@pytest.mark.parametrize("is_before", [False, True], ids=["traced", "before"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_running_library_is_changed_in_a_container(change, is_before, tmp_path):
    script = """syscall::getpgid:entry /pid == $target/ { @[ustack()] = count(); printf("hit\\n"); }"""
    with container(tmp_path) as target:
        if is_before:
            change_library(target, change)
        with tracing(script, "-p", target.pid) as tracer:
            if not is_before:
                change_library(target, change)
            for _ in range(2):
                call_library(target)
                tracer.wait_for("hit")
            result = tracer.interrupt()
    assert "library_fake" not in result.stdout
    if is_before and change == "cp {} libcall.so":
        assert "libcall.so has been changed since" in result.stderr
    else:
        whole = max(rows(result.stdout), key=len)
        assert (whole[2], whole[-2]) == ("libcall.so`library_call", "commands`_start"), result


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-Wl,-z,max-page-size=0x200000", "library"])
def test_code_that_was_moved_out_of_its_file(kind):
    if kind == "library":
        library = program("stacks/moved.c", "-shared", "-fPIC", name="libmoved.so")
        command = program("stacks/library.c", str(library))
    else:
        command = program("stacks/moved.c", kind)
    result = sonde("-qn", AT_GETPGID % ("pid == $target", "ustack()"), "-c", command)
    [row] = rows(result.stdout)
    names = [frame.split("`")[-1] for frame in row]
    assert (names[1:4], names[-2:]) == (["inner", "outer", "main"], ["_start", "20"])


def test_a_program_survives_moving_code_that_has_probes():
    result = sonde("latency", "-c", program("stacks/moved.c"), "moved:outer")
    assert "moved the code" in result.stderr and "killed" not in result.stderr


def test_a_reused_pid(tmp_path):
    """Without PIE, both programs have the same addresses too."""
    steps = [f"echo 499 > /proc/sys/kernel/ns_last_pid; {path} 0 500000" for path in copies(tmp_path, 2, "-no-pie")]
    script = """syscall::getpgid:entry /pid == 500/ { ustack(2); }
                syscall::clock_nanosleep:entry /pid == 500/ { usym(%#x); printf("\\n"); }"""
    symbols = run("nm", tmp_path / "brief_000").stdout
    address = int(re.search(r"(\w+) t brief_000", symbols)[1], 16)
    command = f"sh -c '{'; '.join(steps)}; true'"
    result = run("unshare", "--pid", "--fork", "--mount-proc", SONDE, "-qn", script % address, "-c", command)
    named = re.findall(r"(brief_\d+)`(\w+)", result.stdout)
    assert named[-1] == ("brief_001", "brief_001") and ("brief_000", "brief_000") in named
    assert all(module == function for module, function in named)


def test_classes_that_take_the_memory_of_unloaded_ones(tmp_path):
    run("javac", "-d", tmp_path, PROGRAMS / "java" / "Unloading.java")
    script = """syscall::newfstatat:entry /pid == $target && dirname(copyinstr(arg1)) == "/absent"/
                { @[basename(copyinstr(arg1)), ustack(8)] = count(); printf("hit\\n"); }"""
    with Process(SONDE, "-qn", script, "-c", f"java -XX:+UseSerialGC -cp {tmp_path} Unloading {tmp_path}") as tracer:
        for _ in range(10, 22):
            tracer.wait_for("hit")
            tracer.send()
        result = tracer.finish()
    assert result.returncode == 0, result.stderr
    pairs = re.findall(r"^ *(Gone\d+) *$.*?(\w+)\.look ", result.stdout, re.MULTILINE | re.DOTALL)
    assert sorted(pairs) == [(f"Gone{number}",) * 2 for number in range(10, 22)]


def test_more_php_functions_than_the_kernel_holds(tmp_path):
    count = 70000
    (tmp_path / "many.php").write_text(f"""<?php for ($i = 0; $i < {count}; $i++) {{
        eval("function f$i() {{ getmypid(); }}"); "f$i"(); if ($i % 2000 == 0) usleep(20000); }}""")
    script = "syscall::getpid:entry /pid == $target/ { @[ustack(4)] = count(); }"
    result = sonde("-q", "-x", "aggsize=64m", "-n", script, "-c", f"php -n {tmp_path}/many.php")
    assert len(set(re.findall(r"^ *f\d+ ", result.stdout, re.MULTILINE))) == count, result.stderr


def usage(pid):
    """Kibibytes of its own, descriptors, and kibibytes in its BPF maps."""
    status = Path(f"/proc/{pid}/status").read_text()
    descriptors = os.listdir(f"/proc/{pid}/fdinfo")
    locked = subprocess.run(["grep", "-rsh", "^memlock:", f"/proc/{pid}/fdinfo"], capture_output=True, text=True)
    in_maps = sum(int(line.split()[1]) for line in locked.stdout.splitlines()) // 1024
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]), len(descriptors), in_maps


SIZES = [(300, 3), pytest.param(500, 100, marks=[pytest.mark.long, pytest.mark.timeout(1200)])]


def churn(tracer, paths, rounds, *arguments):
    """Runs each program that many times. Returns how much more memory the last two thirds took."""
    seen = []
    for _ in range(rounds):
        for path in paths:
            os.waitpid(os.posix_spawn(path, [path, *arguments], {}), 0)
        held = open_files(tracer.pid)
        seen.append((*usage(tracer.pid), sum(name.startswith(str(paths[0].parent)) for name in held)))
    print("KiB, descriptors, KiB in maps, files:", *seen[:: max(rounds // 10, 1)], seen[-1])
    assert max(files for *_, files in seen) < 160
    settled, last = seen[rounds // 3], seen[-1]
    return last[0] - settled[0] + last[2] - settled[2]


@pytest.mark.parametrize("binaries, rounds", SIZES)
def test_a_script_stays_flat_under_short_processes(binaries, rounds, tmp_path):
    paths = copies(tmp_path, binaries)
    with tracing(AT_GETPGID % (f"ppid == {os.getpid()}", "ustack(2)")) as tracer:
        assert churn(tracer, paths, rounds) < 4096
        for path in paths:
            path.unlink()
        found = rows(tracer.interrupt().stdout)
    assert {row[-2] for row in found if len(row) == 3} == {f"{path.name}`{path.name}" for path in paths}
    assert len(found) <= binaries + 1  # and one that ends in libc, before that had its table


@pytest.mark.parametrize("binaries, rounds", SIZES)
def test_a_profile_of_the_machine_keeps_few_files_open(binaries, rounds, tmp_path):
    """Its memory is not judged, as that grows up to a limit with the stacks of whatever else is running."""
    paths = copies(tmp_path, binaries)
    with Process(SONDE, "profile", "--folded", "--hz", "499") as tracer:
        tracer.wait_for("profiling", "stderr")
        churn(tracer, paths, rounds, str(3000000 // rounds))
        folded = tracer.interrupt().stdout
    assert len(set(re.findall(r"main;(brief_\d+) ", folded))) > binaries // 4
    assert "main;[brief_" not in folded


@pytest.mark.parametrize("binaries, rounds", SIZES)
def test_a_profile_of_a_parent_stays_flat(binaries, rounds, tmp_path):
    """Samples are few, as the profile itself grows with each new stack."""
    paths = copies(tmp_path, binaries)
    with Process(SONDE, "profile", "--folded", "--hz", "19", "-p", os.getpid()) as tracer:
        tracer.wait_for("profiling", "stderr")
        assert churn(tracer, paths, rounds, "0", "500") < 8192
        assert tracer.interrupt().returncode == 0


def test_the_old_builds_of_a_plugin_are_closed(tmp_path):
    model = program("stacks/plugin.c", "-shared", "-fPIC", "-Dplugin_run=library_call").read_bytes()
    names = [f"build_{number:03}" for number in range(250)]
    script = """syscall::getpgid:entry /pid == $target/ { @[ustack(2)] = count(); }"""
    with Process(program("stacks/commands.c")) as target:
        target.wait_for("ready")
        with tracing(script, "-p", target.pid) as tracer:
            before = usage(tracer.pid)[1]
            for name in names:
                (tmp_path / "plugin.so").write_bytes(model.replace(b"build_000", name.encode()))
                for command in f"library {tmp_path}/plugin.so", "library":
                    target.send(command)
                    target.wait_for("done")
                (tmp_path / "plugin.so").unlink()
            assert usage(tracer.pid)[1] < before + 160
            found = rows(tracer.interrupt().stdout)
    assert sorted(row[1] for row in found) == [f"plugin.so`{name}" for name in names]
