<?php
// Makes every kind of call, and counts them itself. With the argument "wait" it does a round of
// work for each line of input, so that sonde can attach in between.
namespace App;

final class Tally
{
    public static array $calls = [];
    public static array $unwound = [];
}

function tally(string $name): void { Tally::$calls[$name] = (Tally::$calls[$name] ?? 0) + 1; }
function unwound(string $name): void { Tally::$unwound[$name] = (Tally::$unwound[$name] ?? 0) + 1; }

function t_plain($x) { tally(__FUNCTION__); return $x + 1; }
function t_typed(int $x, int $y = 2): int { tally(__FUNCTION__); if ($x & 1) return $x; return $y; }
function t_fib($n) { tally(__FUNCTION__); return $n < 2 ? $n : t_fib($n - 1) + t_fib($n - 2); }
function t_loop_first($n) { do { $n--; } while ($n > 0); tally(__FUNCTION__); }
function &t_reference(array &$list) { tally(__FUNCTION__); return $list[0]; }
function t_variadic(...$rest) { tally(__FUNCTION__); return \count($rest); }

function t_throws($x)
{
    tally(__FUNCTION__);
    if ($x & 1) { unwound(__FUNCTION__); throw new \RuntimeException('odd'); }
    return $x;
}

function t_catches($x) { tally(__FUNCTION__); try { return t_throws($x); } catch (\Exception $caught) { return 0; } }

function t_catches_another($x)
{
    tally(__FUNCTION__);
    if ($x & 1) unwound(__FUNCTION__);
    try { return t_throws($x); } catch (\LogicException $caught) { return 0; }
}

function t_finally($x)
{
    tally(__FUNCTION__);
    try { return t_throws($x); } finally { if ($x & 1) unwound(__FUNCTION__); }
}

function t_finally_swallows($x) { tally(__FUNCTION__); try { t_throws($x); } finally { return 1; } }

function t_finally_then_catch($x)
{
    tally(__FUNCTION__);
    try { try { t_throws($x); } finally { $x++; } } catch (\Exception $caught) { }
}

function t_generator($n) { tally(__FUNCTION__); while ($n--) yield $n; }
function t_delegates($n) { tally(__FUNCTION__); yield from t_generator($n); }
function t_in_fiber() { tally(__FUNCTION__); \Fiber::suspend(); }

trait Greets { public function t_greet() { tally(static::class . '::t_greet'); } }

class Base
{
    public function t_inherited() { tally(__METHOD__); }
    public static function t_static() { tally(__METHOD__); }
}

class Repo extends Base
{
    use Greets;

    public function t_find(int $id) { tally(__METHOD__); return $id; }
}

function work(int $rounds, \Closure $closure): int
{
    $repo = new Repo();
    $list = [1];
    $sum = t_fib(10);
    for ($i = 0; $i < $rounds; $i++) {
        $sum += t_plain($i) + t_typed($i) + t_catches($i) + t_reference($list) + t_variadic(1, 2);
        $sum += $repo->t_find($i) + t_finally_swallows($i) + $closure($i);
        t_loop_first(5);
        t_finally_then_catch($i);
        $repo->t_inherited();
        $repo->t_greet();
        Repo::t_static();
        try { t_catches_another($i); } catch (\Exception $caught) { }
        try { t_finally($i); } catch (\Exception $caught) { }
        try { \array_map('App\t_throws', [$i]); } catch (\Exception $caught) { }
        foreach (t_delegates(3) as $value) $sum += $value;
        if (\class_exists('Fiber')) {
            $fibers = [new \Fiber('App\t_in_fiber'), new \Fiber('App\t_in_fiber')];
            foreach (['start', 'resume'] as $step) foreach ($fibers as $fiber) $fiber->$step();
        }
    }
    return $sum;
}

function report(\Closure $closure): void
{
    Tally::$calls = Tally::$unwound = [];
    $sum = work(100, $closure);
    echo \json_encode(['sum' => $sum, 'calls' => Tally::$calls, 'unwound' => Tally::$unwound]), "\n";
}

$closure = function ($x) { tally('closure-calls.php-' . __LINE__); return $x; };
report($closure);
while (($argv[1] ?? '') === 'wait' && \fgets(STDIN) !== false) report($closure);
