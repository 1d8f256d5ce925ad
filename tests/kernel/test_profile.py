"""The profile provider."""

import pytest
from support.actor import observe
from support.harness import sonde


@pytest.mark.parametrize(
    "name", ["tick-50", "tick-50hz", "tick-20ms", "tick-20msec", "tick-20000us", "tick-20000000ns"]
)
def test_tick_keeps_its_period(name):
    result = sonde(
        "-qn",
        f"""BEGIN {{ begun = timestamp; }}
        {name} /++n == 11/ {{ printf("%d", (timestamp - begun) / 1000000); exit(0); }}""",
    )
    # Eleven periods, of which the first may have begun just before BEGIN.
    assert 200 <= int(result.stdout) < 2000


def test_a_long_tick_fires_once_a_period():
    result = sonde(
        "-qn",
        """tick-10ms { fast++; }
        tick-300ms { printf("%d ", fast); } tick-300ms /++slow == 2/ { exit(0); }""",
    )
    first, second = map(int, result.stdout.split())
    assert 15 <= second - first <= 45


def test_profile_samples_a_running_process():
    seen = observe(
        """profile-997 /pid == ACTOR/ { @[arg0 != 0, arg1 != 0] = count(); }
        END { printa("%d%d %@d\\n", @); }""",
        "busy 300",
    )
    samples = {place: int(count) for place, count in map(str.split, seen.lines)}
    assert samples.keys() <= {"01", "10"}
    # A sample falls due in each millisecond that the actor saw itself run. Each of its turns on a
    # CPU can gain or lose one, which in the 100 or so turns of a busy machine is far less than 40.
    assert 300 - 40 <= samples["01"] <= seen.results[0] + 40


@pytest.mark.parametrize(
    ("name", "message"), [("profile-1us", "too often"), ("tick-often", "a rate or a period")]
)
def test_a_bad_rate_is_explained(name, message):
    assert message in sonde("-n", name, status=1).stderr


def test_the_standard_rates_are_listed():
    listing = sonde("-l", "-P", "profile").stdout.split()
    assert {"profile-997", "tick-1"} <= set(listing)
