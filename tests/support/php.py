"""The builds of PHP that tests trace, and web servers around them, on loopback."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.debian import unpack_debians_source, unpack_from_debian
from support.harness import CACHE, PROGRAMS, Process, conda, make_once, run, wait_until
from support.loopback import free_port, is_listening, load

SCRIPTS = PROGRAMS / "php"
DEBIAN = "debian"
THREAD_SAFE = "thread-safe"
# The oldest, the system's and the newest; the others on request.
ON_REQUEST = (pytest.mark.long, pytest.mark.timeout(1800))
VERSIONS: list[object] = ["7.4", DEBIAN, "8.5"]
VERSIONS += [pytest.param(version, marks=ON_REQUEST) for version in ("8.0", "8.1", "8.4", THREAD_SAFE)]
OPCACHE = ("opcache.enable_cli=1", "opcache.file_update_protection=0")


def jit(mode: str) -> tuple[str, ...]:
    return (*OPCACHE, f"opcache.jit={mode}", "opcache.jit_buffer_size=32M")


def unpack_newer_debians(root: Path) -> None:
    """Debian 13's PHP 8.4, made to run with the libraries that came with it."""
    unpack_from_debian("php8.4-dev", "trixie", root)
    loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux*"))
    paths = ("--set-interpreter", loader, "--force-rpath", "--set-rpath", loader.parent)
    run("patchelf", *paths, "--output", root / "usr/bin/php", root / "usr/bin/php8.4")


def build_thread_safe(root: Path) -> None:
    """Neither Debian nor conda-forge has such a build. This one takes minutes."""
    source = unpack_debians_source("php8.2", "bookworm", root)
    parts = ("--disable-all", "--disable-cgi", "--disable-phpdbg", "--enable-opcache")
    options = (f"--prefix={root}/usr", "--enable-zts", "--with-apxs2", "--disable-opcache-jit")
    targets = ("install-cli", "install-headers", "install-modules", "libphp.la")
    for step in (("./configure", *parts, *options, "CFLAGS=-O1"), ("make", *targets)):
        run("nice", "-n5", *step, cwd=source, timeout_s=1500)
    shutil.copy(source / ".libs/libphp.so", root / "usr/lib")


def prefix(version: str) -> Path:
    if version == THREAD_SAFE:
        root = CACHE / "php-thread-safe"
        return make_once(root, lambda: build_thread_safe(root)) / "usr"
    if version == "8.4":
        root = CACHE / "php-trixie"
        return make_once(root, lambda: unpack_newer_debians(root)) / "usr"
    return Path("/usr") if version == DEBIAN else conda(f"php={version}")


def php(version: str = DEBIAN, *settings: str) -> list[str]:
    """A command that reads no php.ini, and has opcache if a setting is one of its."""
    if any(setting.startswith("opcache.") for setting in settings) and version != "8.5":
        opcache = max((prefix(version) / "lib/php").rglob("opcache.so"))
        settings = (f"zend_extension={opcache}", *settings)
    return [str(prefix(version) / "bin/php"), "-n", *(f"-d{setting}" for setting in settings)]


@dataclass(frozen=True)
class Site:
    """Serves tests/programs/php/site, whose index.php is the front controller for every path."""

    master: Process
    port: int
    root: Path

    def get(self, path: str) -> str:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, (response.status, response.read())
            return response.read().decode()
        finally:
            connection.close()

    def load(self, requests: int, *paths: str) -> int:
        return load(f"http://127.0.0.1:{self.port}", requests, *paths)

    def workers(self) -> list[int]:
        pid = self.master.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def site_folder() -> Iterator[Path]:
    """A copy that the workers' user can read, wherever the checkout is."""
    with tempfile.TemporaryDirectory(prefix="sonde-site-") as name:
        shutil.copytree(SCRIPTS / "site", name, dirs_exist_ok=True)
        Path(name).chmod(0o755)
        yield Path(name)


def configure(root: Path, name: str, **values: object) -> Path:
    text = (SCRIPTS / name).read_text()
    for key, value in dict(values, root=root).items():
        text = text.replace(f"@{key}@", str(value))
    (root / name).write_text(text)
    return root / name


@contextmanager
def fpm_site(*settings: str, requests_per_worker: int = 0) -> Iterator[Site]:
    """Debian's php-fpm with three workers that run as nobody, behind nginx."""
    program = max(Path("/usr/sbin").glob("php-fpm*"))
    defines = [f"-d{s}" for s in ("zend_extension=opcache", *OPCACHE, *settings)]
    with site_folder() as root:
        port = free_port()
        pool = configure(root, "fpm.conf", requests=requests_per_worker)
        proxy = configure(root, "nginx.conf", port=port)
        with (
            Process(program, "-n", "-F", "-y", pool, *defines) as master,
            Process("/usr/sbin/nginx", "-e", root / "nginx.log", "-c", proxy),
        ):
            site = Site(master, port, root)
            wait_until(lambda: len(site.workers()) == 3 and is_listening(port))
            yield site


@contextmanager
def apache_site(version: str = DEBIAN, *settings: str) -> Iterator[Site]:
    """Debian's has a process for each request. The thread-safe one has threads, and takes settings."""
    with site_folder() as root:
        port = free_port()
        module = max(Path("/usr/lib/apache2/modules").glob("libphp*.so"))
        mpm = "event" if version == THREAD_SAFE else "prefork"
        if version == THREAD_SAFE:
            module = prefix(version) / "lib/libphp.so"
            (root / "php.ini").write_text("\n".join(word.removeprefix("-d") for word in php(version, *settings)[2:]))
        configuration = configure(root, "apache.conf", port=port, module=module, mpm=mpm)
        with Process("/usr/sbin/apache2", "-DFOREGROUND", "-f", configuration) as master:
            site = Site(master, port, root)
            wait_until(lambda: is_listening(port))
            site.get("/warm")
            yield site
