<?php
// Hot code of each kind that the JIT compiles. It does a round of work, and one more for each line
// of input, and says how often it called what. A line may name one function and its rounds instead.
function t_leaf(int $x): int { $GLOBALS['calls']['t_leaf']++; return $x & 7; }
function between(int $x): int { return t_leaf($x) + 1; }

class Cart
{
    public function t_add(int $x): int { $GLOBALS['calls']['t_add']++; return $x % 3; }
}

function callers(int $rounds): int
{
    $sum = 0;
    $cart = new Cart();
    for ($i = 0; $i < $rounds; $i++) $sum += between($i) + $cart->t_add($i);
    return $sum;
}

function built_ins(int $rounds): int
{
    $sum = 0;
    for ($i = 0; $i < $rounds; $i++) { $sum += crc32("$i") & 1; $GLOBALS['calls']['crc32']++; }
    return $sum;
}

function methods(int $rounds): int
{
    $stack = new SplStack();
    for ($i = 0; $i < $rounds; $i++) { $stack->push($i); $GLOBALS['calls']['push']++; }
    return $rounds;
}

function step(int $x): int { return ($x * 31 + 7) & 0xffff; }

function bystander(int $rounds): int
{
    for ($x = $i = 0; $i < $rounds; $i++) $x = step($x);
    return $x;
}

function t_step(int $x): int { return ($x * 31 + 7) & 0xffff; }

function t_steps(int $rounds): int
{
    for ($x = $i = 0; $i < $rounds; $i++) $x = t_step($x);
    return $x;
}

class Mixer
{
    private function mix(int $x): int { return ($x * 31 + 7) & 0xffff; }
    static function turn(int $x): int { return $x ^ 5; }
    private function t_own(int $x): int { return $x + 1; }
    static function t_static(int $x): int { return $x & 0xff; }

    function run(int $rounds): int
    {
        for ($x = $i = 0; $i < $rounds; $i++) $x = self::turn($this->mix($x));
        return $x;
    }

    function leaves(int $rounds): int
    {
        for ($x = $i = 0; $i < $rounds; $i++) $x = self::t_static($this->t_own($x));
        return $x;
    }
}

function own_methods(int $rounds): int { return (new Mixer())->run($rounds); }
function own_leaves(int $rounds): int { return (new Mixer())->leaves($rounds); }
function any_methods(int $rounds): int { return turns(new Mixer(), $rounds); }

function turns(object $mixer, int $rounds): int
{
    for ($x = $i = 0; $i < $rounds; $i++) $x = $mixer->turn($x);
    return $x;
}

// Its variables live in registers.
function arithmetic(int $rounds): string
{
    $real = 0.0;
    for ($sum = $i = 0; $i < $rounds; $i++) { $real += 1.0; $sum = ($sum + $i) & 0xffff; }
    return "$real $sum";
}

function round_of_work(): void
{
    $GLOBALS['calls'] = ['t_leaf' => 0, 't_add' => 0, 'crc32' => 0, 'push' => 0];
    $sum = callers(2000) + built_ins(2000) + methods(2000) + bystander(2000);
    echo json_encode(['sum' => $sum, 'calls' => $GLOBALS['calls']]), "\n";
}

round_of_work();
while (($line = fgets(STDIN)) !== false) {
    [$what, $rounds] = explode(' ', trim($line) . ' 0');
    if ($what === '') round_of_work(); else echo $what((int) $rounds), "\n";
}
