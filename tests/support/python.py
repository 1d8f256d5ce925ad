"""The CPythons that tests run."""

from __future__ import annotations

from pathlib import Path

import pytest

from support.harness import PROGRAMS, conda

SCRIPTS = PROGRAMS / "python"
DEBIAN = "debian"  # 3.11: stripped, in one file, at a fixed address
QUICK = [DEBIAN, "3.9", "3.14"]
# A "t" is for free-threaded. First releases are here because internal layouts may move after them.
OTHERS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14t"]
FIRST_RELEASES = ["3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.14.0"]


def long(versions: list[str]) -> list[object]:
    return [pytest.param(version, marks=pytest.mark.long) for version in versions]


VERSIONS = [*QUICK, *long(OTHERS)]
RELEASES = [*VERSIONS, *long(FIRST_RELEASES)]


def python(version: str) -> Path:
    if version == DEBIAN:
        return Path("/usr/bin/python3")
    package = "python-freethreading" if version.endswith("t") else "python"
    return conda(f"{package}={version.rstrip('t')}") / "bin/python3"
