"""Each way of installing gives a sonde that does the three headline jobs without the checkout."""

import os
import re
import shutil

import pytest
from support.harness import BUILD, ROOT, Process, program, run
from support.shops import shop


def install_from_clone(root):
    run("cmake", "--install", BUILD, "--prefix", root / "usr")


def install_package(root):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", root.parent / "package", cwd=BUILD)
    (package,) = (root.parent / "package").glob("*.deb")
    depends = run("dpkg-deb", "-f", package, "Depends").stdout
    assert "libbpf1" in depends and "libdw1" in depends and "debuginfod" not in depends
    run("dpkg-deb", "-x", package, root)


def install_static(root):
    run(ROOT / "scripts/build-static", timeout_s=600)
    (root / "usr/bin").mkdir(parents=True)
    shutil.copy(ROOT / "build/sonde-static", root / "usr/bin/sonde")
    # It starts where there is nothing else at all.
    assert run("chroot", root, "/usr/bin/sonde", "-V").stdout.startswith("sonde")
    asking = {**os.environ, "DEBUGINFOD_URLS": f"file://{root}"}
    stripped = program("install/leaky.c", "-s")
    assert "static build can't" in run(root / "usr/bin/sonde", "leaks", "-c", stripped, env=asking).stderr


@pytest.mark.timeout(700)
@pytest.mark.parametrize("install", [install_from_clone, install_package, install_static])
def test_the_headline_jobs(install, tmp_path):
    install(tmp_path / "root")
    shutil.copytree(ROOT / "demo", tmp_path, dirs_exist_ok=True)
    leaky = shutil.copy(program("install/leaky.c"), tmp_path)
    hidden = ("unshare", "-m", "sh", "-c", f'mount -t tmpfs none {ROOT} && exec "$@"', "-")
    sonde = (*hidden, tmp_path / "root/usr/bin/sonde")

    script = run(*sonde, "-qs", "compile_time.d", "-c", "php -n hello.php", cwd=tmp_path).stdout
    assert len(set(re.findall(r"freed (\d+) values", script))) == 1 and script.count("freed") == 2

    assert re.search(r"forget.*leaky\.c:\d+", run(*sonde, "leaks", "-c", leaky, cwd=tmp_path).stdout)

    with Process(*shop("java")) as jvm:
        jvm.wait_for("ready")
        command = ("latency", "-p", jvm.pid, "com.example.Shop.checkout")
        with Process(*sonde, *command, cwd=tmp_path) as tracer:
            tracer.wait_for("timing", "stderr")
            jvm.send()
            jvm.wait_for("ready")
            assert re.search(r"^ +20 .*Shop\.checkout$", tracer.interrupt().stdout, re.M)


@pytest.fixture(name="prefix", scope="module")
def installed_prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    install_from_clone(root)
    return root / "usr"


def test_the_manual_page_has_every_command(prefix):
    page = run("man", "--warnings", "-l", prefix / "share/man/man1/sonde.1")
    assert page.stderr == ""
    for words in ("sonde latency", "--slower-than", "sonde leaks", "sonde doctor", "-n PROGRAM"):
        assert words in page.stdout


def test_it_is_dtrace_under_that_name(prefix):
    result = run(prefix / "libexec/sonde/dtrace", "-n", "BEGIN { exit(0); }")
    assert result.stderr.startswith("dtrace: ")


COMPLETIONS = [("la", "latency"), ("latency --slow", "--slower-than"), ("leaks --no-a", "--no-agent")]


@pytest.mark.parametrize("typed, completed", COMPLETIONS)
def test_bash_completes(prefix, typed, completed):
    script = f"""source {prefix}/share/bash-completion/completions/sonde
        COMP_WORDS=({prefix}/bin/sonde {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _sonde "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script).stdout.split() == [completed]


@pytest.mark.parametrize("typed, completed", COMPLETIONS)
def test_zsh_completes(prefix, typed, completed):
    setup = f"fpath+=({prefix}/share/zsh/site-functions); autoload compinit; compinit -uD"
    script = f"""zmodload zsh/zpty; zpty shell zsh -f; zpty -w shell '{setup}; print set-$((1+1))'
        zpty -r shell out '*set-2*'; zpty -w shell $'sonde {typed}\\t\\C-aprint typed-$((1+1)) '
        zpty -r shell out $'*typed-2*\\n'; print -r -- $out"""
    path = f"{prefix}/bin:{os.environ['PATH']}"
    printed = run("zsh", "-fc", script, env={**os.environ, "PATH": path}).stdout
    assert printed.split()[-1] == completed
