"""ustack() is whole without frame pointers, from every kind of probe."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, tracing, wait_until

CUT_SHORT = "could not be walked"
BESIDE_BACKTRACE = r"""
    syscall::getsid:entry /progenyof($target)/ { printf("%A\n", arg0); }
    syscall::getpgid:entry /progenyof($target)/ { printf("walked\n"); ustack(256); printf("end\n"); }
"""


def stacks_in(text):
    """The frames of each stack that was followed by a line "end"."""
    return [part.split() for part in text.split("end\n")[:-1]]


def names(stack):
    return [frame.split("`")[-1].split("+")[0].split(".")[0] for frame in stack]


def own_names(stack, module="commands"):
    return names(frame for frame in stack if frame.startswith(f"{module}`"))


def trace(script, command):
    result = sonde("-q", "-n", script, "-c", command)
    return stacks_in(result.stdout), result.stderr


@pytest.mark.parametrize("flags", ["", "-O0", "-no-pie", "-static", "-fuse-ld=gold"])
def test_equals_backtrace(flags):
    stacks, messages = trace(BESIDE_BACKTRACE, program("stacks/walks.c", "-s", *flags.split()))
    assert len(stacks) == 7
    for stack in stacks:
        stack = [frame.removeprefix("walks`") for frame in stack]  # lost if the child was quick
        mark = stack.index("walked")
        assert len(stack[:mark]) >= 3
        assert stack[mark + 3 :] == stack[:mark]  # backtrace is not in getpgid and checkpoint
    assert CUT_SHORT not in messages


def test_frame_pointers_serve_where_there_is_no_unwind_information():
    flags = "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-fno-shrink-wrap"
    script = r'pid$target:a.out:checkpoint:entry { ustack(); printf("end\n"); }'
    [stack], _ = trace(script, f"{program('stacks/walks.c', *flags)} 2")
    assert own_names(stack, "walks") == ["checkpoint", *["recurse"] * 3, "main", "_start"]


@pytest.mark.parametrize("function", ["realigned*", "with_alloca", "large_frame", "compare"])
def test_whole_at_every_instruction(function):
    script = f'pid$target:a.out:{function}: {{ ustack(); printf("end\\n"); }}'
    stacks, messages = trace(script, program("stacks/walks.c"))
    assert len(stacks) > 8
    for stack in stacks:
        assert names(stack)[0] == function.rstrip("*")
        assert own_names(stack, "walks")[-2:] == ["main", "_start"]
    assert CUT_SHORT not in messages


def test_depth_and_caller():
    script = r"""pid$target:a.out:checkpoint:entry {
        printf("%d %A\n", ustackdepth, ucaller); ustack(2); printf("end\n"); ustack(); printf("end\n");
    }"""
    ([depth, caller, *short], whole), messages = trace(script, f"{program('stacks/walks.c')} 4")
    assert (int(depth), caller, short) == (len(whole), whole[1], whole[:2])
    assert CUT_SHORT not in messages


def test_a_stack_that_is_too_deep_is_counted():
    script = r'pid$target:a.out:checkpoint:entry { ustack(1000); printf("end\n"); }'
    [stack], messages = trace(script, f"{program('stacks/walks.c')} 300")
    assert len(stack) == 256
    assert f"1 stack {CUT_SHORT}" in messages


class Traced:
    """commands.c, with a probe that prints its stacks."""

    def __init__(self, target, tracer):
        self.target, self.tracer = target, tracer

    def do(self, command):
        self.target.send(command)
        return self.target.wait_for("done")

    def stack(self, command="plain"):
        self.do(command)
        lines = iter(self.tracer.read_line, "end")
        return [line.strip() for line in lines if line.strip()]


@contextmanager
def traced(*command, probe="syscall::getpgid:entry", action=r'ustack(); printf("end\n");', named=True):
    with Process(*command) as target:
        target.wait_for("ready")
        script = f"{probe} /pid == {target.pid}/ {{ {action} }}"
        with tracing(script, *(("-p", target.pid) if named else ())) as tracer:
            yield Traced(target, tracer)


PLAIN = ["checkpoint", "main", "_start"]


def test_whole_from_the_timer_in_the_plt_and_the_vdso():
    action = r'@[ustack()] = count(); } END { printa("%k end\n", @);'
    with traced(program("stacks/commands.c"), probe="profile-4999", action=action) as session:
        session.do("spin")
        result = session.tracer.interrupt()
    stacks = stacks_in(result.stdout)
    assert all(names(stack)[-1] == "_start" for stack in stacks)
    assert any(stack[0].startswith("[vdso]`") for stack in stacks)
    assert any(stack[0].startswith("commands`.plt") for stack in stacks)
    assert CUT_SHORT not in result.stderr


def test_whole_from_the_scheduler():
    with traced(program("stacks/commands.c"), probe="sched:::sleep") as session:
        stack = session.stack()
    assert own_names(stack) == ["main", "_start"]
    assert "fgets" in " ".join(stack)


def test_sees_through_the_uretprobes_of_another_tracer():
    with traced(program("stacks/commands.c")) as session:
        session.target.send("uretprobe")
        assert session.target.read_line() == "replaced 3"
        stack = session.stack()
    assert own_names(stack) == ["checkpoint", *["hijacked"] * 3, "under_uretprobe", "main", "_start"]


def test_follows_dlopen_and_names_frames_after_dlclose_and_exit():
    library = program("stacks/library.c", "-shared", "-fPIC", name="libcall.so")
    action = r'@[ustack()] = count(); printf("%k\nend\n", ustack(2)); } END { printa("%k end\n", @);'
    with traced(program("stacks/commands.c"), action=action) as session:
        for command in "library {}", "library", "library {}", "library":
            if "{}" in command:
                session.stack(command.format(library))
            else:
                session.do(command)
        session.target.finish()
        stacks = stacks_in(session.tracer.finish().stdout)
    whole = max(stacks, key=len)
    assert names(whole)[1:5] == ["checkpoint", "library_call", "through_library", "main"]
    assert whole[2].startswith("libcall.so`")


def settled_stack(session):
    """A stack that ends in a new file has the tables loaded for the next one."""
    session.stack()
    return session.stack()


def test_follows_exec():
    other = program("stacks/commands.c", "-O1", name="other")
    with traced(program("stacks/commands.c")) as session:
        session.target.send(f"exec {other}")
        session.target.wait_for("ready")
        assert own_names(settled_stack(session), "other") == PLAIN


def test_comes_to_cover_a_process_that_was_not_named():
    with traced(program("stacks/commands.c"), named=False) as session:
        assert own_names(settled_stack(session)) == PLAIN
        assert CUT_SHORT in session.tracer.interrupt().stderr


def test_names_the_frames_of_a_process_that_was_gone_at_once():
    walks = program("stacks/walks.c", name=f"gone{os.getpid()}")
    script = f'syscall::getpgid:entry /execname == "{walks.name}"/ {{ ustack(); printf("end\\n"); }}'
    with tracing(script) as tracer:
        for _ in range(3):
            run(walks, 0)
            stack = " ".join(iter(tracer.read_line, "end")).split()
    assert own_names(stack, walks.name) == ["checkpoint", "recurse", "main", "_start"]


def test_a_deleted_binary(tmp_path):
    copy = Path(shutil.copy(program("stacks/commands.c"), tmp_path))
    with Process(copy) as target:
        target.wait_for("ready")
        copy.unlink()
        script = r'syscall::getpgid:entry /pid == $target/ { ustack(); printf("end\n"); }'
        with tracing(script, "-p", target.pid) as tracer:
            assert own_names(Traced(target, tracer).stack()) == PLAIN


def test_a_binary_that_is_truncated_before_its_frames_are_named(tmp_path):
    copy = Path(shutil.copy(program("stacks/commands.c"), tmp_path))
    with Process(copy) as target:
        target.wait_for("ready")
        with tracing(f"syscall::getpgid:entry /pid == {target.pid}/ {{ @[ustack()] = count(); }}") as tracer:
            maps = Path(f"/proc/{tracer.pid}/maps")
            wait_until(lambda: target.send("plain") or str(copy) in maps.read_text())
            target.finish()
            copy.write_bytes(b"")
            result = tracer.interrupt()
    assert result.returncode == 0 and "getpgid" in result.stdout
    assert "truncated" in result.stderr


@pytest.mark.parametrize("way", ["link", "build-id", "stale"])
def test_a_debug_file_in_the_targets_own_root(way, tmp_path):
    built = program("stacks/commands.c", "-static", "-w", "-Wl,--build-id=0xabcdef0123")
    source = program("stacks/commands.c") if way == "stale" else built
    place = "usr/lib/debug/.build-id/ab/cdef0123.debug" if way == "build-id" else "app/.debug/x.debug"
    debug = tmp_path / place
    debug.parent.mkdir(parents=True)
    (tmp_path / "app").mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", source, debug)
    link = [] if way == "build-id" else [f"--add-gnu-debuglink={debug}"]
    run("objcopy", "--strip-all", *link, built, tmp_path / "app/commands")
    with traced("unshare", "--mount", "chroot", tmp_path, "/app/commands") as session:
        found = names(session.stack())
    if way == "stale":
        assert len(found) > 3 and all(name.startswith("0x") for name in found)
    else:
        assert found[1:3] == ["checkpoint", "main"]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("change", ["true", "chmod u+w top/commands"])
def test_a_container_on_overlayfs(change, named, tmp_path):
    """A file that has been copied up has one inode number in stat() and another in the kernel."""
    for folder in "lower", "upper", "work", "top":
        (tmp_path / folder).mkdir()
    shutil.copy(program("stacks/commands.c", "-static", "-w"), tmp_path / "lower")
    mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none top"
    script = f"cd {tmp_path} && {mount} && {change} && exec chroot top /commands"
    with traced("unshare", "--mount", "sh", "-c", script, named=named) as session:
        stack = session.stack() if named and change == "true" else settled_stack(session)
    assert names(stack)[1:3] == ["checkpoint", "main"] and names(stack)[-1] == "_start"


def test_sonde_in_a_pid_namespace_with_the_proc_of_another():
    script = r'syscall::getpgid:entry /pid == $target/ { ustack(); printf("end\n"); }'
    command = f"{program('stacks/walks.c')} 0"
    [stack] = stacks_in(run("unshare", "--pid", "--fork", SONDE, "-qn", script, "-c", command).stdout)
    assert own_names(stack, "walks") == ["checkpoint", "recurse", "main", "_start"]


@pytest.mark.parametrize("owner", [0, 12345])
def test_a_perf_map_names_generated_code(owner):
    with traced(program("stacks/commands.c", "-fno-omit-frame-pointer")) as session:
        path = Path(f"/tmp/perf-{session.target.pid}.map")
        path.write_text("70000000 1000 old\nnonsense\n0x70000000 8 JS:*hot \x1b[2J\n70000008 8 next\n")
        try:
            os.chown(path, owner, owner)
            stack = session.stack("generated")
        finally:
            path.unlink()
    assert stack[2] == ("0x70000006" if owner else r"JS:*hot \x1b[2J+0x6")
    assert own_names(stack) == ["checkpoint", "through_generated_code", "main", "_start"]


@pytest.mark.parametrize("excess", ["lines", "bytes"])
def test_a_perf_map_past_its_limit_keeps_the_newest_lines(excess):
    with traced(program("stacks/commands.c", "-fno-omit-frame-pointer")) as session:
        path = Path(f"/tmp/perf-{session.target.pid}.map")
        try:
            with path.open("w") as file:
                file.write("1 1 f\n" * 2_100_000 if excess == "lines" else "")
                file.seek(1 << 36 if excess == "bytes" else file.tell())
                file.write("\n70000000 8 newest\n")
            assert session.stack("generated")[2] == "newest+0x6"
            session.tracer.wait_for("past the limit", "stderr")
        finally:
            path.unlink()


def test_whole_on_debians_php():
    script = r"""pid$target:php:php_module_startup:entry { self->started = 1; }
                 pid$target:libc:malloc:entry /self->started/ { @[ustack()] = count(); }
                 END { printa("%k end\n", @); }"""
    result = sonde("-q", "-n", script, "-c", "php -r 'json_encode(range(1, 1000));'")
    stacks = [part.strip().split("\n") for part in result.stdout.split(" end\n")[:-1]]
    assert len(stacks) > 100
    assert all("`_start+" in stack[-1] for stack in stacks), result.stderr
    assert any("opcache.so`" in " ".join(stack) for stack in stacks)  # which it opens itself
    assert CUT_SHORT not in result.stderr
