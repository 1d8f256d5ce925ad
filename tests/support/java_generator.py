"""
Seeded Java programs that mix throws, catches, finally, locks, loops and recursion.

A program's methods count their own entries and returns. That needs no handler, so a method that
lets exceptions pass keeps the shape that it would have in real code. Each keeps values of every
type in locals across its calls, and uses them afterwards and in its handlers.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from support.harness import BUILD, make_once
from support.jvm import compile_java

METHODS = 14
MOST_CALLS = 40  # that one call of a method leads to
CAUGHT = ("Minor", "Major", "RuntimeException", "ArithmeticException | NullPointerException", "Throwable")

FRAME = """
import java.lang.invoke.*;
import java.util.*;

public class NAME {
    static class Major extends RuntimeException { Major() { super(null, null, false, false); } }
    static class Minor extends Major { }
    static class Pair { int first; final long second; Pair(int a, long b) { first = 100 / (a % 23); second = b; } }
    interface Step { int take(int x); }
    static class Up implements Step { public int take(int x) { return x + 1; } }
    static class Down implements Step { public int take(int x) { if (x % 5 == 0) throw MINOR; return x - 1; } }

    static final Minor MINOR = new Minor();
    static final NAME SELF = new NAME();
    static final Step[] STEPS = {new Up(), new Down()};
    static final int[] TABLE = {3, 1, 4, 1, 5, 9, 2};
    static final long[] entries = new long[METHODS], returns = new long[METHODS];
    static int rareInput;
    static Object escaped;

    static MethodHandle find(String name) {
        try {
            MethodType type = MethodType.methodType(long.class, int.class, int.class);
            return MethodHandles.lookup().findStatic(NAME.class, name, type);
        } catch (ReflectiveOperationException e) { throw new Error(e); }
    }

    /** Branches that `rare` takes have never run, so compiled code is left in the middle of calls. */
    public static long run(int count, int rare) {
        long sum = 0;
        Arrays.fill(entries, 0);
        Arrays.fill(returns, 0);
        for (int i = 0; i < count; i++) {
            rareInput = i > count * 3 / 4 ? rare : -1;
            ROOTS
        }
        return sum;
    }

    public static String counts() { return Arrays.toString(entries) + ";" + Arrays.toString(returns); }

    BODY
}
"""


class Program:
    """A method calls only earlier ones, and itself while `depth` lasts."""

    def __init__(self, seed: int) -> None:
        self.chance = Random(seed)
        self.callers: list[tuple[str, ...]] = []  # the ways to call each method
        self.costs: list[int] = []
        self.budget = 0
        self.variables = 0

    def variable(self) -> str:
        self.variables += 1
        return f"v{self.variables}"

    def value(self) -> str:
        return self.chance.choice(("x", "a", "(int) b", "(x ^ a)", "(x + (int) c)", "(a * 31 + x)"))

    def condition(self) -> str:
        if self.chance.random() < 0.15:
            return f"({self.value()} & 63) == rareInput"
        return f"{self.value()} % {self.chance.choice((2, 3, 7, 13, 97))} == 0"

    def call(self, times: int) -> str:
        affordable = [number for number, cost in enumerate(self.costs) if cost * times <= self.budget]
        if not affordable:
            return self.simple()
        number = self.chance.choice(affordable)
        self.budget -= self.costs[number] * times
        return f"b += {self.chance.choice(self.callers[number])}({self.value()}, 2);"

    def simple(self) -> str:
        value, name = self.value(), self.variable()
        return self.chance.choice((
            f"a = a * 17 + {value};",
            f"b ^= (long) {value} << 21;",
            f"c = c / 2 + {value} % 100;",
            f"if ({self.condition()}) throw {self.chance.choice(('MINOR', 'new Minor()', 'new Major()'))};",
            f"if ({self.condition()}) throw new Major();",
            f"a += 1000 / ({value} % 29);",
            f"a += TABLE[{value} & 7];",
            f"a += ({self.condition()} ? null : STEPS[0]).take(a);",
            f"a = STEPS[{value} & 1].take(a);",
            f"Pair {name} = new Pair({value}, b); a += {name}.first; b -= {name}.second / 3;",
            f"o[0] += {value};",
            f"if ({self.condition()}) escaped = o;",
            f"a += Integer.valueOf({value}).hashCode() + Math.max(a, x);",
            f'a += new StringBuilder().append("n").append({value}).toString().length();',
        ))

    def block(self, depth: int, times: int) -> str:
        return "{ " + " ".join(self.statement(depth, times) for _ in range(self.chance.randint(1, 2))) + " }"

    def statement(self, depth: int, times: int) -> str:
        def inner(factor: int = 1) -> str:
            return self.block(depth - 1, times * factor)

        name = self.variable()
        nested: tuple[Callable[[], str], ...] = (
            lambda: f"try {inner()} catch ({self.chance.choice(CAUGHT)} {name}) {{ b += a + (long) c + o[0]; {inner()} }}",
            lambda: f"try {inner()} catch (Minor {name}) {{ b += a; }} catch (RuntimeException {name}) {{ a -= b; }}",
            lambda: f"try {inner()} finally {{ a += o[0]; {inner()} }}",
            lambda: f"synchronized ({self.chance.choice(('SELF', 'o', 'TABLE'))}) {inner()}",
            lambda: f"for (int {name} = 0; {name} < (x & 3); {name}++) {{ a += {name}; {inner(3)} }}",
            lambda: f"if ({self.condition()}) {inner()} else {inner()}",
        )
        if depth > 0 and self.chance.random() < 0.7:
            return self.chance.choice(nested)()
        return self.call(times) if self.chance.random() < 0.5 else self.simple()

    def method(self, number: int) -> str:
        name = f"m{number}"
        is_static, is_recursive = self.chance.random() < 0.6, self.chance.random() < 0.2
        modifiers = ("static " if is_static else "") + self.chance.choice(("", "", "synchronized "))
        times = 3 if is_recursive else 1
        self.budget = MOST_CALLS
        body = self.block(min(number // 3, 3), times) + self.call(times)
        if is_recursive:
            body = f"if (depth > 0) try {{ b += {name}(x + 1, depth - 1); }} catch (Minor e) {{ a++; }} {body}"
        self.costs.append(times + MOST_CALLS - self.budget)
        self.callers.append((name, name, f"(long) H{number}.invokeExact") if is_static else (f"SELF.{name}",))
        handle = f'static final MethodHandle H{number} = find("{name}");' if is_static else ""
        return f"""{handle}
    {modifiers}long {name}(int x, int depth) throws Throwable {{
        entries[{number}]++;
        int a = x * 7 + {number}; long b = x; double c = x & 255; int[] o = {{x}};
        {body}
        returns[{number}]++;
        return b + a + (long) c + o[0];
    }}
    """

    def source(self, name: str) -> str:
        body = "".join(self.method(number) for number in range(METHODS))
        roots = "".join(
            f"try {{ sum = sum * 31 + {callers[0]}(i, 2); }} catch (Throwable e) {{ sum += i + e.getClass().getName().length(); }}\n"
            for callers in self.callers[-4:]
        )
        return FRAME.replace("NAME", name).replace("METHODS", str(METHODS)).replace("ROOTS", roots).replace("BODY", body)


def generated_classes(seeds: range) -> Path:
    """A folder with the class GeneratedN for each seed N."""
    sources = []
    for seed in seeds:
        text = Program(seed).source(f"Generated{seed}")
        path = BUILD / "programs" / f"generated-{hashlib.sha1(text.encode()).hexdigest()[:12]}" / f"Generated{seed}.java"
        sources.append(make_once(path, partial(path.write_text, text)))
    return compile_java(*sources, options=("--release", "8"))
