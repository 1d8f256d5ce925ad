"""Generated programs compute the same under tracing, and sonde counts what they count themselves."""

import json
import os
import random

import pytest
from support.java_generator import METHODS, generated_classes
from support.jvm import MODES, RELEASES, Jvm, classes, compile_only, paired, traced_counts

ROUNDS = 1500
# Each method is compiled within so few rounds, however busy the machine is.
EAGER = ("-Xbatch", "-XX:CompileThresholdScaling=0.03")


def own_counts(jvm, name, numbers):
    entries, returns = map(json.loads, jvm.call(f"{name} counts").split(";"))
    rows = (paired(f"{name}.m{n}", entries[n], entries[n] - returns[n]) for n in numbers)
    return {probe: count for row in rows for probe, count in row.items()}


def check(release, mode, seeds, subsets, collector="G1"):
    path = f"{classes()}:{generated_classes(seeds)}"
    only = compile_only("Generated*", "java.lang.invoke.*", "java.lang.Integer", "*StringBuilder")
    options = (*MODES[mode], *EAGER, *(only if mode == "Xcomp" else ()), f"-XX:+Use{collector}GC")
    with Jvm(release, "-Xint", "-cp", path) as plain, Jvm(release, *options, "-cp", path, cwd=classes().parent) as jvm:
        for seed in seeds:
            name, chance = f"Generated{seed}", random.Random(seed)
            jvm.call(f"{name} run 0 0")
            for share in (1, *(chance.random() for _ in range(subsets))):
                numbers = chance.sample(range(METHODS), max(1, round(METHODS * share)))
                helpers = [f"{name}.*::unwind"] if chance.random() < share else []
                command = f"{name} run {ROUNDS} {chance.randrange(64)}"
                seen = traced_counts(jvm, command, *(f"{name}:m{n}:" for n in numbers), *helpers, answer=plain.call(command))
                assert {probe: count for probe, count in seen.items() if "$" not in probe} == own_counts(plain, name, numbers)


@pytest.mark.parametrize("release, mode", zip(RELEASES, ("tiered", "C2", "stress")))
def test_a_few_programs(release, mode):
    check(release, mode, range(release, release + 1), subsets=1)


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_many_programs(release, mode):
    first = int(os.environ.get("SONDE_SEED", "1")) * 10_000 + release * 100 + list(MODES).index(mode) * 10
    collectors = ("G1", "Serial", "Parallel", *(("Z", "Shenandoah") if release > 11 else ()))
    check(release, mode, range(first, first + 4), 2, collectors[(first // 10_000 + release + list(MODES).index(mode)) % len(collectors)])
