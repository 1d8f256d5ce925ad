"""Debian's WordPress and MariaDB, on loopback. They are in the group of packages `long`."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.harness import Process, run, wait_until
from support.php import SCRIPTS, Site, fpm_site, php

WORDPRESS = Path("/usr/share/wordpress")
EXTENSIONS = [f"extension={name}" for name in ("mysqlnd", "mysqli", "curl", "ctype")]


def require_long_packages(needed: Path = WORDPRESS) -> None:
    if not needed.exists():
        pytest.skip("needs scripts/install-packages long")


@dataclass(frozen=True)
class Database:
    socket: Path

    def ask(self, sql: str) -> list[str]:
        return run("mariadb", "--no-defaults", "-NB", "-S", self.socket, "-e", sql).stdout.splitlines()


@contextmanager
def mariadb(port: int = 0) -> Iterator[Database]:
    """It has an empty database `site`, and listens on a port only if it is given one."""
    require_long_packages(Path("/usr/sbin/mariadbd"))
    with tempfile.TemporaryDirectory(prefix="sonde-mariadb-") as name:
        root = Path(name)
        root.chmod(0o755)
        common = ("--no-defaults", f"--datadir={root}/data", "--user=root", "--innodb-log-file-size=8M")
        run("mariadb-install-db", *common, "--auth-root-authentication-method=normal", timeout_s=300)
        database = Database(root / "socket")
        network = ("--bind-address=127.0.0.1", f"--port={port}") if port else ("--skip-networking",)
        options = (f"--socket={database.socket}", *network, "--log-output=TABLE")
        with Process("/usr/sbin/mariadbd", *common, *options):
            wait_until(database.socket.exists)
            database.ask("create database site")
            yield database


@contextmanager
def wordpress(database: Database, backend_port: int, requests_per_worker: int = 20) -> Iterator[Site]:
    """Its one plugin is slow on request. WordPress itself is kept from calling any server."""
    require_long_packages()
    with fpm_site(*EXTENSIONS, requests_per_worker=requests_per_worker) as site:
        shutil.copytree(WORDPRESS, site.root, dirs_exist_ok=True)
        (site.root / "wp-content/mu-plugins").mkdir()
        shutil.copy(SCRIPTS / "wordpress/planted.php", site.root / "wp-content/mu-plugins")
        settings = (SCRIPTS / "wordpress/wp-config.php").read_text()
        for key, value in {"socket": database.socket, "port": site.port, "backend": backend_port}.items():
            settings = settings.replace(f"@{key}@", str(value))
        (site.root / "wp-config.php").write_text(settings)
        run(*php("debian", *EXTENSIONS), SCRIPTS / "wordpress/install.php", site.root, timeout_s=300)
        yield site
