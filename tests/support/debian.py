"""Programs from a Debian release other than the installed one."""

from __future__ import annotations

import shutil
from pathlib import Path

from support.harness import run


def own_apt(kind: str, suite: str, root: Path) -> tuple[str, ...]:
    """An apt-get that keeps its state in root/apt, and knows one suite's "deb" or "deb-src"."""
    state = root / "apt"
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("lists/partial", "cache/archives/partial", "parts"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    query = ("indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    mirrors = run("apt-get", *query).stdout.split()
    assert mirrors, "apt knows no Debian mirror"
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (state / "sources.list").write_text(f"{kind} [signed-by={key}] {mirrors[0]} {suite} main\n")
    places = {
        "Etc::sourcelist": "sources.list",
        "Etc::sourceparts": "parts",
        "State::lists": "lists",
        "State::status": "status",
        "Cache": "cache",
    }
    apt = ("apt-get", *(f"-oDir::{name}={state / place}" for name, place in places.items()))
    run(*apt, "update", timeout_s=300)
    return apt


def unpack_from_debian(package: str, suite: str, root: Path) -> None:
    """Unpack a package of another Debian release with all that it needs, installing nothing."""
    state = root / "apt"
    apt = own_apt("deb", suite, root)
    run(*apt, "install", "-dy", "--no-install-recommends", package, timeout_s=600)
    for archive in (state / "cache/archives").glob("*.deb"):
        run("dpkg-deb", "-x", archive, root, timeout_s=300)
    shutil.rmtree(state)


def unpack_debians_source(package: str, suite: str, root: Path) -> Path:
    """The upstream source of a package, as Debian has it."""
    run(*own_apt("deb-src", suite, root), "source", "--download-only", package, cwd=root, timeout_s=600)
    source = root / "source"
    source.mkdir()
    run("tar", "-xf", *root.glob("*.orig.tar.?z"), "-C", source, "--strip-components=1", timeout_s=300)
    shutil.rmtree(root / "apt")
    return source
