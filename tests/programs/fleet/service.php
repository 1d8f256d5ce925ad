<?php
// Calls handle() as often as each line says, in a worker that it forks first.
function handle(int $number): string
{
    return str_repeat('x', $number);
}

if (pcntl_fork() > 0) {
    pcntl_wait($status);
    exit;
}
echo "ready\n";
while ($line = fgets(STDIN)) {
    for ($i = (int)$line; $i > 0; $i--) {
        handle($i);
    }
    echo "\n";
}
