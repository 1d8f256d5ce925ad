"""Each test runs on every kind of build. A toolchain or a mode compiles Go's runtime anew."""

import hashlib
import os
import shutil

import pytest
from support.harness import BUILD, PROGRAMS, conda, make_once, run

SOURCES = PROGRAMS / "go"
STRIPPED = "-ldflags=-s -w"
EXTERNAL = "-ldflags=-s -w -linkmode=external"
QUICK = {"debian": (None, STRIPPED), "1.26": ("1.26", STRIPPED)}
LONG = {
    "debian-whole": (None,),
    "debian-pie": (None, "-buildmode=pie", STRIPPED),
    "debian-pie-external": (None, "-buildmode=pie", EXTERNAL),
    "debian-unoptimised": (None, "-gcflags=-N", STRIPPED),
    "debian-pie-lld": (None, "-buildmode=pie", f"{EXTERNAL} -extldflags=-fuse-ld=lld"),
    "1.18": ("1.18", STRIPPED),
    "1.20-pie-external": ("1.20", "-buildmode=pie", EXTERNAL),
    "1.22-external": ("1.22", EXTERNAL),
    "1.24": ("1.24", STRIPPED),
    "1.26-whole": ("1.26",),
    "1.26-pie": ("1.26", "-buildmode=pie", STRIPPED),
    "1.26-pie-external": ("1.26", "-buildmode=pie", EXTERNAL),
}


def build(version, name, *flags):
    go = conda(f"go-nocgo={version}") / "bin/go" if version else shutil.which("go")
    if not go:
        pytest.skip("Go is not installed")
    if "=lld" in " ".join(flags) and not shutil.which("ld.lld"):
        pytest.skip("lld is not installed")
    sources = b"".join(path.read_bytes() for path in sorted((SOURCES / name).iterdir()))
    digest = hashlib.sha1(sources + repr((version, flags)).encode()).hexdigest()
    output = BUILD / "programs" / digest[:12] / name
    command = (go, "build", "-buildvcs=false", *flags, "-o", output, f"./{name}")
    settings = {**os.environ, "CGO_ENABLED": "1", "CC": "gcc"}
    return make_once(output, lambda: run(*command, cwd=SOURCES, env=settings, timeout_s=300))


@pytest.fixture(params=[*QUICK, *(pytest.param(name, marks=pytest.mark.long) for name in LONG)])
def go_build(request):
    version, *flags = {**QUICK, **LONG}[request.param]
    return lambda name: build(version, name, *flags)


@pytest.fixture
def shop(go_build):
    return go_build("shop")


@pytest.fixture
def mixed(go_build):
    return go_build("mixed")


@pytest.fixture(params=["plain", "fast"])
def mode(request):
    return ("-x", "fastprobes") if request.param == "fast" else ()


@pytest.fixture(params=[None, "1.26"], ids=["debian", "1.26"])
def library(request):
    return build(request.param, "mixed", "-buildmode=c-shared", STRIPPED)
