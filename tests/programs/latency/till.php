<?php
// For each line of input, 200 sales, of which two are slow. With an argument, in a fiber or a child.
function fetch(int $ms): void
{
    if ($ms > 0) {
        usleep($ms * 1000);
    }
}

function sell(object $order, int $number, float $price): int
{
    $order->name = "sold";
    if ($number % 100 == 50) {
        usleep(40000);
    }
    fetch($number % 100 == 50 ? 110 : (int) ($number % 10 == 9));
    if ($number % 50 == 0 && $number >= 100) {
        throw new LogicException;
    }
    return $number + 1;
}

function sellAll(): void
{
    for ($number = 0; $number < 200; $number++) {
        try {
            sell((object) ["name" => "order$number"], $number, 0.1);
        } catch (LogicException) {
        }
    }
}

for (print "ready\n"; fgets(STDIN) !== false; print "ready\n") {
    if ($argc == 1) {
        sellAll();
    } elseif ($argv[1] == "fiber") {
        (new Fiber('sellAll'))->start();
    } else {
        fetch(0);
        if (pcntl_fork() == 0) {
            sellAll();
            exit;
        }
        pcntl_wait($status);
    }
}
