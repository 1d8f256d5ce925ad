<?php
// Allocates while PHP's frames are in odd states, and from code whose addresses are used again.

class Odd
{
    public static $kept = [];

    public function __call($name, $arguments)
    {
        return $this->{'real' . strlen($name) % 1}($name);
    }

    public function real0(string $name): string
    {
        return $name . mt_rand();
    }

    public function __destruct()
    {
        static $all = [];
        $all = [debug_backtrace(), func_get_args(), "gone {$this->other()}"];
    }
}

function inner(): Generator
{
    try {
        yield [mt_rand(), new Odd];
        throw new Exception('thrown ' . mt_rand());
    } finally {
        $made = [func_get_args(), mt_rand() . 'finally'];
    }
}

function outer(): Generator
{
    yield from inner();
}

function contort(int $round): void
{
    try {
        foreach (outer() as $value) {
            $cycle = new stdClass;
            $cycle->self = [$cycle, $value];
        }
    } catch (Exception $caught) {
        Closure::fromCallable([new Odd, "name$round"])->__invoke();
    }
    outer()->current();
    array_map([new Odd, 'missing'], [1, 2]);
    $list = range(1, 5);
    usort($list, fn($a, $b) => "$b-$round" <=> "$a-$round");
    $warns = "{$undefined}";
    if (class_exists('Fiber')) {
        $fiber = new Fiber(fn() => [Fiber::suspend([mt_rand()]), new Odd, Fiber::suspend()]);
        $fiber->start();
        $fiber->resume("resumed $round");
    }
    gc_collect_cycles();
}

set_error_handler(fn($number, $message) => strlen("$number $message") > 0);
$files = [];
foreach (['first', 'other'] as $lines => $name) {
    $files[] = $file = "$argv[1]/$name.php";
    file_put_contents($file, '<?php' . str_repeat("\n", $lines + 1) . "Odd::\$kept[] = str_pad('', \$size); // $name\n");
}
echo "ready\n";
fgets(STDIN);
for ($round = 0; $round < 300; $round++) {
    contort($round);
    $size = 20000 + $round % 2 * 10000;
    include $files[$round % 2];
    eval("(function () { static \$made = []; \$made[] = [new Odd, $round]; })();");
}
if (function_exists('pcntl_fork') && pcntl_fork() === 0) {
    Odd::$kept = str_pad('', 1 << 20); // child
    echo "forked\n";
} else {
    echo "done\n";
}
fgets(STDIN);
