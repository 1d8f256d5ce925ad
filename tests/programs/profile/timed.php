<?php
// Does a slice of work for each empty line of standard input. A line that is a rate has Excimer
// take that many samples a second from then on, and prints how many it has taken.
// The work is under 20 calls of one function or, given an argument, under methods of 20 classes.

function work(int $depth): int
{
    if ($depth > 0) return work($depth - 1) + 1;
    $length = 0;
    for ($piece = 0; $piece < 150; $piece++) {
        $rows = [];
        for ($i = 0; $i < 50; $i++) $rows[] = ['id' => $i, 'name' => md5("row $i")];
        usort($rows, fn($a, $b) => strcmp($a['name'], $b['name']));
        $length += strlen(json_encode($rows));
    }
    return $length;
}

for ($depth = 1; $depth <= 20; $depth++) {
    $next = $depth > 1 ? sprintf('(new Layer%1$d)->work%1$d()', $depth - 1) : 'work(0)';
    eval("class Layer$depth { function work$depth(): int { return $next + 1; } }");
}

$profiler = null;
while (($line = fgets(STDIN)) !== false) {
    if ($line == "\n") {
        echo $argc > 1 ? (new Layer20)->work20() : work(20), "\n";
    } elseif ($hz = (int)$line) {
        $profiler ??= new ExcimerProfiler();
        $profiler->setPeriod(1 / $hz);
        $profiler->start();
        echo "0\n";
    } else {
        $profiler->stop();
        echo count($profiler->getLog()), "\n";
    }
}
