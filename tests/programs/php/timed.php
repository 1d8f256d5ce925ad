<?php
// For each line of input, prints the nanoseconds that a call of each function takes: the best of
// several short runs, which a busy machine disturbs least.
namespace App;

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
while (($calls = (int)\fgets(STDIN)) > 0) {
    $find = $other = $built_in = $plain = INF;
    for ($run = 0; $run < 20; $run++) {
        $find = \min($find, time_find($repo, $calls));
        $other = \min($other, time_other($repo, $calls));
        $built_in = \min($built_in, time_built_in(new \ArrayObject([1]), $calls));
        $plain = \min($plain, time_plain($calls));
    }
    echo "$find $other $built_in $plain\n";
}
