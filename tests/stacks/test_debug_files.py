"""Names for stripped code, from MiniDebugInfo and from a debuginfod server."""

import lzma
import os
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, wait_until

PRINT_STACK = r'syscall::getpgid:entry /pid == $target/ { ustack(); printf("end\n"); }'
LIVE = r'BEGIN { printf("live\n"); }'


def leaky():
    return program("install/leaky.c")


def commands():
    return program("stacks/commands.c")


def library():
    return program("stacks/library.c", "-shared", "-fPIC", name="library.so")


def stripped(path, folder, *options):
    run("objcopy", "--strip-all", *options, path, folder / path.name)
    return folder / path.name


def with_mini_debug_info(folder, damage=lambda packed: packed):
    run("objcopy", "--only-keep-debug", leaky(), folder / "mini")
    run("objcopy", "--strip-debug", folder / "mini")
    (folder / "mini.xz").write_bytes(damage(lzma.compress((folder / "mini").read_bytes())))
    return stripped(leaky(), folder, f"--add-section=.gnu_debugdata={folder}/mini.xz")


def test_mini_debug_info_names_frames_and_probes(tmp_path):
    path = with_mini_debug_info(tmp_path)
    assert "main;forget 10000" in sonde("leaks", "--folded", "-c", path).stdout
    script = "pid$target:a.out:forget:entry { @ = count(); }"
    assert sonde("-q", "-n", script, "-c", path).stdout.split() == ["10"]


@pytest.mark.parametrize("damage", [lambda xz: xz[:-40], lambda xz: xz[9:], lambda _: lzma.compress(b"no ELF")])
def test_damaged_mini_debug_info_is_reported(damage, tmp_path):
    result = sonde("leaks", "--folded", "-c", with_mini_debug_info(tmp_path, damage))
    assert result.stdout.endswith(" 10000\n") and "forget" not in result.stdout
    assert "leaky lacks names, as its MiniDebugInfo is damaged" in result.stderr


def listening():
    return socket.create_server(("127.0.0.1", 0))


def asking(port, folder):
    folder.mkdir(exist_ok=True)
    plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return {**plain, "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": str(folder / "cache")}


@pytest.fixture(name="server", scope="module")
def debuginfod_server(tmp_path_factory):
    """The real one. It listens on every address, so it gets a network with only loopback."""
    folder = tmp_path_factory.mktemp("served")
    for path in leaky(), commands(), library():
        run("objcopy", "--only-keep-debug", path, folder / f"{path.name}.debug")
    script = f"ip link set lo up && echo up && exec debuginfod -p 8002 -d :memory: -F {folder}"
    with Process("unshare", "--net", "sh", "-c", script, stderr=subprocess.DEVNULL) as process:
        process.wait_for("up")
        enter = ("nsenter", f"--net=/proc/{process.pid}/ns/net")
        for path in leaky(), commands(), library():
            find = (*enter, "debuginfod-find", "debuginfo", path)
            wait_until(lambda: run(*find, env=asking(8002, tmp_path_factory.mktemp("try")), status=None).stdout)
        yield (*enter, SONDE)


def test_leaks_and_probes_with_a_downloaded_file(server, tmp_path):
    path = stripped(leaky(), tmp_path)
    result = run(*server, "leaks", "-c", path, env=asking(8002, tmp_path / "first"))
    assert "forget" in result.stdout and "leaky.c:8" in result.stdout
    script = "pid$target:a.out:forget:entry { @ = count(); }"
    result = run(*server, "-q", "-n", script, "-c", path, env=asking(8002, tmp_path / "second"))
    assert result.stdout.split() == ["10"]


def test_a_profile_with_a_downloaded_file(server, tmp_path):
    (tmp_path / "input").write_text("spin\n")
    arguments = "profile", "--folded", "--lines", "-c", stripped(commands(), tmp_path)
    with open(tmp_path / "input", "rb") as lines:
        assert ";spin (commands.c:" in run(*server, *arguments, env=asking(8002, tmp_path), stdin=lines).stdout


def next_stack(target, tracer, command):
    target.send(command)
    target.wait_for("done")
    return "".join(iter(tracer.read_line, "end"))


def test_a_library_that_is_loaded_later_gets_its_names(server, tmp_path):
    load = f"library {stripped(library(), tmp_path)}"
    with Process(stripped(commands(), tmp_path)) as target:
        target.wait_for("ready")
        arguments = "-q", "-n", LIVE, "-n", PRINT_STACK, "-p", target.pid
        with Process(*server, *arguments, env=asking(8002, tmp_path)) as tracer:
            tracer.wait_for("live")
            assert "commands`checkpoint" in next_stack(target, tracer, "plain")
            wait_until(lambda: "library.so`library_call" in next_stack(target, tracer, load))


def test_a_silent_server_holds_up_neither_the_target_nor_the_output(tmp_path):
    load = f"library {stripped(library(), tmp_path)}"
    script = "pid$target:library.so:library_call:entry { printf(\"hit\\n\"); }"
    with listening() as silent, Process(commands()) as target:
        target.wait_for("ready")
        arguments = "-qZ", "-n", LIVE, "-n", script, "-n", PRINT_STACK, "-p", target.pid
        with Process(SONDE, *arguments, env=asking(silent.getsockname()[1], tmp_path)) as tracer:
            tracer.wait_for("live")
            assert "hit" in next_stack(target, tracer, load)
            silent.settimeout(60)
            with silent.accept()[0] as request:
                assert request.recv(100).startswith(b"GET /buildid/")
                assert "commands`checkpoint" in next_stack(target, tracer, "plain")
                assert not select.select([tracer.popen.stderr], [], [], 0)[0]  # a wait is announced
                tracer.popen.send_signal(signal.SIGINT)
                assert "downloading the debug file of library.so" in tracer.read_line("stderr")
                result = tracer.interrupt()
    assert result.returncode == 0 and "no longer waiting" in result.stderr


@pytest.mark.long
def test_a_silent_server_is_given_up_on(tmp_path):
    with listening() as silent:
        environment = asking(silent.getsockname()[1], tmp_path)
        result = sonde("leaks", "--folded", "-c", stripped(leaky(), tmp_path), env=environment, timeout_s=40)
    assert "no longer waiting" in result.stderr


def test_a_server_that_is_down_is_reported(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = sonde("leaks", "-c", stripped(leaky(), tmp_path), env=asking(closed.getsockname()[1], tmp_path))
    assert "despite DEBUGINFOD_URLS: Connection refused" in result.stderr and "leaky" in result.stdout


def test_the_library_is_not_loaded_until_it_is_needed(tmp_path):
    with listening() as silent:
        with Process(SONDE, "-q", "-n", LIVE, env=asking(silent.getsockname()[1], tmp_path)) as tracer:
            tracer.wait_for("live")
            mapped = Path(f"/proc/{tracer.pid}/maps").read_text()
    assert "libdw" in mapped and "libdebuginfod" not in mapped and "libcurl" not in mapped


def test_dwarf_that_files_share_is_downloaded_too(tmp_path):
    """dwz moves it to a third file, as in Debian's and Fedora's packages. file:// is a server too."""
    for name in "one", "two":
        run("objcopy", "--only-keep-debug", leaky(), tmp_path / name)
    run("dwz", "-m", "shared", "-M", "/nowhere/shared", "one", "two", cwd=tmp_path)
    for name in "one", "shared":
        build_id = run("readelf", "-n", tmp_path / name).stdout.split("Build ID: ")[1].split()[0]
        (tmp_path / "buildid" / build_id).mkdir(parents=True)
        (tmp_path / name).rename(tmp_path / "buildid" / build_id / "debuginfo")
    environment = {**asking(0, tmp_path), "DEBUGINFOD_URLS": f"file://{tmp_path}"}
    assert "leaky.c:8" in sonde("leaks", "-c", stripped(leaky(), tmp_path), env=environment).stdout
