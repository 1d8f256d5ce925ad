<?php
// Does a slice of work for each empty line of standard input. A line that is a rate has Excimer
// take that many samples a second from then on, and prints how many it has taken.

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

$profiler = null;
while (($line = fgets(STDIN)) !== false) {
    if ($line == "\n") {
        echo work(20), "\n";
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
