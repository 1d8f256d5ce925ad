"""Probes that a program was built with."""

import pytest
from support.harness import Process, program, sonde, tracing, wait_until
from support.user_probes import ask, trace


@pytest.mark.parametrize("name", ["order-placed", "order__placed", "order*"])
def test_every_site_fires_and_the_semaphore_is_raised(name, mode):
    script = f'shop2$target:::{name} {{ printf("%s %s %s %d\\n", probefunc, probename, copyinstr(arg0), arg1); }}'
    traced = trace(script, program("pid/markers.c"), *mode)
    assert traced.lines == [f"order order-placed {what}" for what in ("tea 3", "pot -1", "refund 1")]
    assert traced.output == "semaphore 1\n"


@pytest.mark.parametrize("flags", [(), ("-O0", "-no-pie", "-fno-pie")])
def test_every_form_of_argument(flags, mode):
    def show(name, count):
        arguments = ", ".join(f"arg{i}" for i in range(count))
        return f'shop2$target:::{name} {{ printf("{" ".join(["%d"] * count)}\\n", {arguments}); }}'

    lines = trace(show("forms", 10) + show("twelve", 12), program("pid/markers.c", *flags), *mode).lines
    assert lines == ["-7 -2 18 4862 -20 30 10 40 -20 2", " ".join(map(str, range(100, 112)))]


def test_an_unreadable_argument_is_refused_only_if_it_is_used():
    path = program("pid/markers.c")
    assert trace('shop2$target:::floating { printf("%d\\n", args[1]); }', path).lines == ["9"]
    result = sonde("-n", "shop2$target:::floating { trace(arg0); }", "-c", path, status=1)
    assert "arg0 is at %xmm0" in result.stderr


def test_it_fires_between_its_functions_entry_and_return(mode):
    script = """pid$target::twelve:return, shop2$target:::twelve, pid$target::twelve:entry {
        printf("%s\\n", probename); }"""
    assert trace(script, program("pid/markers.c"), *mode).lines == ["entry", "twelve", "return"]


def test_the_semaphore_falls_when_sonde_is_killed():
    with Process(program("pid/markers.c")) as target:
        assert target.read_line() == "semaphore 0"
        with tracing("shop2$target:::order-placed {}", "-p", target.pid):
            assert ask(target, "") == "semaphore 1"
        wait_until(lambda: ask(target, "") == "semaphore 0")


def test_a_missing_process_id_is_suggested():
    result = sonde("-n", "shop2:::order-placed", "-c", program("pid/markers.c"), status=1)
    assert ":::order-placed" in result.stderr.split("order-placed", 2)[2]
