"""Runs the commands that the README and the guides show, and follows the links between pages."""

import os
import re
import shutil
from contextlib import ExitStack

import pytest
from support.harness import PROGRAMS, ROOT, SONDE, Process, program, run
from support.shops import shop

GUIDES = ["latency", "leaks", "kernel-leaks", "java-heap", "php-heap", "scripts", "profile", "install", "stacks", "python", "go", "fleet", "providers/pid"]
PAGES = ["README.md", *(f"docs/{name}.md" for name in GUIDES)]
# A command goes on over lines that end in a backslash, and over lines inside single quotes.
COMMAND = re.compile(r"^(?:\$ |    [$#] |    )((?:sonde|bpftool) (?:'[^']*'|\\\n|[^'\n])*)", re.M)


def briefly(command, pid):
    """As written, but on our own process and for a short time."""
    command = re.sub(r"\s+# .*", "", re.sub(r" --duration \S+", "", command))
    if "PID" in command and not re.search(r"doctor|--pin", command):
        command += " --duration 300ms"
    return command.replace("PID", str(pid))


@pytest.fixture(name="folder")
def folder_with_what_the_commands_name(tmp_path):
    shutil.copytree(ROOT / "demo", tmp_path / "demo")
    shutil.copy(program("install/leaky.c"), tmp_path / "server")
    for script in ("profile/split.php", "pid/cycles.php"):
        shutil.copy(PROGRAMS / script, tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", PAGES)
def test_commands_succeed(page, folder):
    commands = COMMAND.findall((ROOT / page).read_text())
    assert commands
    environment = {**os.environ, "PATH": f"{SONDE.parent}:{os.environ['PATH']}"}
    with ExitStack() as stack:
        uses_java = "java" in page or any("Shop" in command for command in commands)
        busy = [*shop("java"), "busy"] if uses_java else [program("leaks/server.c"), "busy"]
        if "php" in page:
            busy = ["php", "-n", PROGRAMS / "php/leaking_worker.php"]
        target = stack.enter_context(Process(*busy))
        if "php" in page:
            target.wait_for("ready")
        # What --pin mounts stays in this namespace.
        mounts = stack.enter_context(Process("unshare", "-m", "sh", "-c", "echo in; read line"))
        mounts.wait_for("in")
        for name in re.findall(r"\w+\.pprof", " ".join(commands)):
            run(SONDE, "profile", "--hz", 999, "--pprof", folder / name, "-c", "php -n split.php 1", cwd=folder)
        if uses_java:
            target.wait_for("busy")
        for command in commands:
            shell = ("nsenter", "-m", "-t", mounts.pid, f"--wd={folder}", "bash", "-c")
            result = run(*shell, briefly(command, target.pid), env=environment)
            assert (result.stdout + result.stderr).strip() or "--unpin" in command, command


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
