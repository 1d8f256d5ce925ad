"""Debian's Tomcat, serving the files in a folder."""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.harness import PROGRAMS, Process
from support.jvm import MODEST, compile_java, jdk
from support.loopback import free_port

HOME = Path("/usr/share/tomcat10")
SERVER = """<Server port="-1"><Service name="s">
  <Connector address="127.0.0.1" port="{port}" />
  <Engine name="e" defaultHost="h"><Host name="h" appBase="webapps">
    <Valve className="org.apache.catalina.valves.AccessLogValve" directory="." prefix="served"
           rotatable="false" buffered="false" pattern="%s" />
    <Context path="" docBase="{base}/site"><JarScanner scanClassPath="false" /></Context>
  </Host></Engine>
</Service></Server>"""
APPLICATION = """<web-app metadata-complete="true">
  <servlet><servlet-name>files</servlet-name>
    <servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class></servlet>
  <servlet-mapping><servlet-name>files</servlet-name><url-pattern>/</url-pattern></servlet-mapping>
</web-app>"""
LEAKY = """<servlet><servlet-name>leaky</servlet-name><servlet-class>LeakyServlet</servlet-class></servlet>
  <servlet-mapping><servlet-name>leaky</servlet-name><url-pattern>/leaky/*</url-pattern></servlet-mapping>
</web-app>"""


def tomcat_arguments(base: Path, port: int) -> tuple[str, ...]:
    """Fills `base`, and returns what follows `java`. It serves base/site, and logs to base/served."""
    for folder in ("conf", "webapps", "site"):
        (base / folder).mkdir()
    (base / "conf/server.xml").write_text(SERVER.format(port=port, base=base))
    (base / "conf/web.xml").write_text(APPLICATION)
    (base / "site/page").write_text("hello\n")
    libraries = f"{HOME}/bin/bootstrap.jar:{HOME}/bin/tomcat-juli.jar:{HOME}/lib/*"
    places = (f"-Dcatalina.home={HOME}", f"-Dcatalina.base={base}")
    return (*places, "-cp", libraries, "org.apache.catalina.startup.Bootstrap", "start")


def plant_leak(base: Path) -> None:
    sources = (PROGRAMS / "java/Leaky.java", PROGRAMS / "java/tomcat/LeakyServlet.java")
    classes = compile_java(*sources, options=("--release", "11", "-cp", f"{HOME}/lib/servlet-api.jar"))
    shutil.copytree(classes, base / "site/WEB-INF/classes")
    (base / "conf/web.xml").write_text(APPLICATION.replace("</web-app>", LEAKY))


@contextmanager
def tomcat(release: int, base: Path, *options: str, leaks: bool = False) -> Iterator[tuple[Process, int]]:
    """A server that has started, and its port. With `leaks` it has LeakyServlet."""
    port = free_port()
    arguments = tomcat_arguments(base, port)
    if leaks:
        plant_leak(base)
    with Process(jdk(release) / "bin/java", *MODEST, *options, *arguments) as server:
        server.wait_for("Server startup in", "stderr")
        yield server, port
    Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)


def ask_tomcat(port: int, path: str, times: int) -> None:
    """On one connection, which Tomcat closes only after it has served and logged the last request."""
    request = f"GET {path} HTTP/1.1\r\nHost: h\r\n"
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall((f"{request}\r\n" * (times - 1) + f"{request}Connection: close\r\n\r\n").encode())
        assert client.makefile("rb").read().count(b"hello\n") == times
