"""Debian's Tomcat, serving the files in a folder."""

from __future__ import annotations

from pathlib import Path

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
