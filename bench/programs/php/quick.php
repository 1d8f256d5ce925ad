<?php
// For each line of input, makes that many calls, and prints the processor time of each in nanoseconds.
function keyed(string $path, int $x): int
{
    return $x + strlen($path);
}

function processor_ns(): float
{
    $used = getrusage();
    return ($used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']) * 1e9
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) * 1e3;
}

$paths = ['/shop/cart/checkout', '/shop/users/profile', '/shop/search', '/'];
echo "ready\n";
while (($calls = (int) fgets(STDIN)) > 0) {
    $start = processor_ns();
    for ($i = 0; $i < $calls; $i++) {
        keyed($paths[$i & 3], $i);
    }
    echo (processor_ns() - $start) / $calls, "\n";
}
