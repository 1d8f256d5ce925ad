"""--overrides with the JDK's proxies and Byte Buddy's subclasses, made before and after sonde comes."""

import json
import re

import pytest
from support.harness import PROGRAMS, SONDE, Process
from support.jvm import Jvm, classes, compile_java

BYTE_BUDDY = "/usr/share/java/byte-buddy.jar"
CALLS = 20000


def summary(jvm, commands, *options):
    with Process(SONDE, "latency", "--json", "-p", jvm.pid, *options, "Proxies$Priced.price", "Proxies$Shop.order") as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        for command in commands:
            jvm.call(f"Proxies {command}")
        return json.loads(tracer.interrupt().stdout)


def kind(function):
    return re.sub(r".*\$Proxy\d+|Proxies\$Shop\$ByteBuddy\$\w+", "proxy", function)


@pytest.mark.parametrize("release", [17, *(pytest.param(other, marks=pytest.mark.long) for other in (8, 11, 21, 25))])
def test_proxies_are_named_or_timed(release):
    own = compile_java(PROGRAMS / "java/proxies/Proxies.java", options=("--release", "8", "-cp", BYTE_BUDDY))
    with Jvm(release, "-cp", f"{classes(release)}:{own}:{BYTE_BUDDY}") as jvm:
        jvm.call("Proxies add")
        jvm.call(f"Proxies run {CALLS}")
        timed = summary(jvm, ("add", f"run {CALLS}"), "--overrides")
        named = summary(jvm, ("run 1",))
    assert sorted((kind(row["function"]), row["calls"]) for row in timed["functions"]) == [
        ("Proxies$Shop.order", 2 * CALLS),
        *[("proxy.order", CALLS)] * 2,
        *[("proxy.price", CALLS)] * 2,
    ]
    assert [kind(name) for name in named["overrides"]["Proxies$Shop.order"]] == ["proxy.order"] * 2
