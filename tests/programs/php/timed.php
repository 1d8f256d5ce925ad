<?php
// For each line of input, prints the nanoseconds that a call of each function takes: the median of
// several short runs. The line says how many calls a run has: of find, and of each other.
namespace App;

const RUNS = 11;

class Repo
{
    public function find($id) { return $id + 1; }
    public function other($id) { return $id + 1; }
}

function time_find(Repo $repo, int $calls): float
{
    $start = \hrtime(true);
    for ($i = 0; $i < $calls; $i++) $repo->find($i);
    return (\hrtime(true) - $start) / $calls;
}

function time_other(Repo $repo, int $calls): float
{
    $start = \hrtime(true);
    for ($i = 0; $i < $calls; $i++) $repo->other($i);
    return (\hrtime(true) - $start) / $calls;
}

function time_built_in(\ArrayObject $list, int $calls): float
{
    $start = \hrtime(true);
    for ($i = 0; $i < $calls; $i++) $list->offsetExists($i);
    return (\hrtime(true) - $start) / $calls;
}

function step($id) { return ($id * 31 + 7) & 0xffff; }

function time_plain(int $calls): float
{
    $start = \hrtime(true);
    for ($id = $i = 0; $i < $calls; $i++) $id = step($id);
    return (\hrtime(true) - $start) / $calls;
}

$repo = new Repo();
echo "ready\n";
while (\fscanf(STDIN, '%d %d', $calls, $others) == 2) {
    $times = [];
    for ($run = 0; $run < RUNS; $run++) {
        $times[0][] = time_find($repo, $calls);
        $times[1][] = time_other($repo, $others);
        $times[2][] = time_built_in(new \ArrayObject([1]), $others);
        $times[3][] = time_plain($others);
    }
    foreach ($times as $each) {
        \sort($each);
        echo $each[RUNS >> 1], ' ';
    }
    echo "\n";
}
