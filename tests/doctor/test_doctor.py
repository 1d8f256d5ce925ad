"""sonde doctor, and sonde without root."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support.harness import ROOT, SONDE, Process, program, run, sonde
from support.jvm import Jvm, classes


def findings(result):
    return {found["subject"]: found for found in map(json.loads, result.stdout.splitlines())}


@pytest.fixture(name="public_sonde")
def copy_where_nobody_can_run_it():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield shutil.copy(SONDE, folder)


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    flags = (f"--inh-caps={granted}", f"--ambient-caps={granted}")
    return ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *flags)


def test_a_healthy_machine_and_a_stripped_process():
    with Process("php", "-r", 'echo "up\\n"; fgets(STDIN);') as php:
        php.wait_for("up")
        found = findings(sonde("doctor", "--json", "-p", php.pid))
    for subject in ("running a script", "syscall", "pid provider", "php provider", "stacks"):
        assert found[subject]["verdict"] == "ok"
    assert found["function names"]["verdict"] == "limited"
    assert "-dbgsym" in found["function names"]["fix"]


def test_what_doctor_says_of_fbt_is_what_a_script_meets():
    is_listed = sonde("-ln", "fbt::vfs_read:entry", status=None).returncode == 0
    assert (findings(sonde("doctor", "--json"))["fbt"]["verdict"] == "ok") == is_listed


def test_a_process_under_a_debugger():
    with Process("strace", "-o", "/dev/null", "sh", "-c", "echo $$; read line") as debugger:
        printed = sonde("doctor", "-p", debugger.read_line()).stdout
    assert f"pid {debugger.pid} is already tracing it" in printed and "Detach" in printed


def test_a_process_that_does_not_exist():
    assert "BLOCKED  reading it" in sonde("doctor", "-p", 2**22 - 1, status=1).stdout


def test_no_privileges_are_named_with_the_fix(public_sonde):
    printed = run(*as_nobody(), public_sonde, "doctor", status=1).stdout
    assert "CAP_BPF and CAP_PERFMON" in printed and "sudo" in printed


def test_the_documented_capabilities_suffice(public_sonde):
    user = as_nobody("bpf", "perfmon", "sys_ptrace", "sys_admin", "dac_read_search", "syslog", "kill")
    target = shutil.copy(program("engine/callers.c"), Path(public_sonde).parent)
    script = "pid$target:a.out:hit:entry { @[ustack(1)] = count(); }"
    assert "callers`hit" in run(*user, public_sonde, "-qn", script, "-c", target).stdout
    assert " 6 " in run(*user, public_sonde, "latency", "-c", f"{target} 2 3", "hit").stdout
    assert run(*user, public_sonde, "leaks", "--json", "-c", target).stdout.startswith("{")
    with Process("cat") as of_root:
        found = findings(run(*user, public_sonde, "doctor", "--json", "-p", of_root.pid))
    assert found["pid provider"]["verdict"] == "ok"


def test_kernel_probes_take_only_two_capabilities(public_sonde):
    script = "syscall::exit_group:entry /pid == $target/ { trace(arg0); }"
    result = run(*as_nobody("bpf", "perfmon"), public_sonde, "-qn", script, "-c", "false")
    assert result.stdout.strip() == "1"


def documented_capabilities():
    table = (ROOT / "docs/install.md").read_text().split("## Without root")[1].split("\n## ")[0]
    return [name for row in re.findall(r"^\|(.*?)\|", table, re.M) for name in re.findall(r"`cap_(\w+)`", row)]


STRANGER = ("setpriv", "--reuid=4321", "--regid=4321", "--clear-groups")


def test_doctor_checks_the_documented_capabilities(public_sonde):
    found = findings(run(*as_nobody(*documented_capabilities()), public_sonde, "doctor", "--json"))
    of_privileges = [each for each in found.values() if each["subject"].startswith("cap_")]
    checked = re.findall(r"cap_(\w+)", " ".join(each["subject"] for each in of_privileges))
    assert sorted(checked) == sorted(documented_capabilities())
    assert {each["verdict"] for each in of_privileges} == {"ok"}


@pytest.mark.parametrize("missing", [None, "dac_override"])
def test_doctor_and_leaks_agree_on_another_users_process(public_sonde, missing):
    user = as_nobody(*(name for name in documented_capabilities() if name != missing))
    with Process(*STRANGER, "sh", "-c", "echo up; read line") as target:
        target.wait_for("up")
        found = findings(run(*user, public_sonde, "doctor", "--json", "-p", target.pid))
        leaks = run(*user, public_sonde, "leaks", "--json", "-p", target.pid, "--duration", "50ms")
    outcome = found["agents and fastprobes"]["verdict"], json.loads(leaks.stdout)["tracker"]
    assert outcome == (("limited", "ebpf") if missing else ("ok", "agent"))


def test_the_documented_capabilities_reach_another_users_jvm(public_sonde):
    folder = shutil.copytree(classes(), Path(public_sonde).parent / "classes")
    script = "java$target:Driver:main:entry {} BEGIN { exit(0); }"
    with Jvm(17, "-cp", folder, prefix=STRANGER, cwd="/") as jvm:
        command = (public_sonde, "-n", script, "-p", jvm.pid)
        lacking = as_nobody(*(name for name in documented_capabilities() if name != "setuid"))
        assert "CAP_SETUID" in run(*lacking, *command, status=1).stderr
        assert "matched 2 probes" in run(*as_nobody(*documented_capabilities()), *command).stderr


def test_a_32_bit_process_gets_true_reasons():
    with Process(program("process/idle32.S", "-m32", "-nostdlib", "-static")) as target:
        target.wait_for("up")
        found = findings(sonde("doctor", "--json", "-p", target.pid))
        refusal = sonde("leaks", "-p", target.pid, status=1).stderr
    for subject in ("stacks", "agents and fastprobes", "leaks"):
        assert found[subject]["verdict"] == "limited" and "64-bit" in found[subject]["detail"]
    assert found["leaks"]["detail"] in refusal
