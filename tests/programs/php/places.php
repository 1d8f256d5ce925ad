<?php
// Keeps one kind of block from each marked line, and prints how much memory_get_usage() rose.

// opcache would make a constant of a repeated literal.
function letter(): string
{
    return PHP_SAPI[mt_rand(0, 1)];
}

class Box
{
    public $item;

    public function __get(string $name)
    {
        return str_repeat(letter(), 5000); // keeps magic
    }
}

function joined(string $left, string $right): string
{
    strlen(trim($left));
    return $left . $right; // keeps concatenation
}

function yields(): Generator
{
    yield str_repeat(letter(), 7000); // keeps generator
}

function deep(int $depth)
{
    return $depth ? [deep($depth - 1)][0] : str_repeat(letter(), 9000); // keeps deep
}

function fill(array &$kept): void
{
    $half = str_repeat(letter(), 3000);
    for ($i = 0; $i < 200; $i++) {
        $kept[] = joined($half, $half);
        $kept[] = new Box; // keeps object
        $kept[] = (new Box)->other;
        $kept[] = yields()->current();
        $kept[] = deep(300);
        $kept[] = array_map(function ($size) {
            return str_pad('', $size); // keeps callback
        }, [11000])[0];
    }
    $kept[] = str_repeat(letter(), 5 << 20); // keeps huge
    $text = '';
    for ($i = 0; $i < 3000; $i++) {
        $text .= $half; // keeps appended
    }
    $kept[] = $text;
}

echo "ready\n";
fgets(STDIN);
$kept = [];
$before = memory_get_usage();
fill($kept);
echo 'rose ', memory_get_usage() - $before, "\n";
fgets(STDIN);
