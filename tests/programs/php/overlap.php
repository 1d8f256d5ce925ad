<?php
// Two calls overlap in fibers, and the first to start is the first to end. Prints their times.
function job() { $start = hrtime(true); Fiber::suspend(); fprintf(STDERR, "took %d\n", hrtime(true) - $start); }
function warm() { Fiber::suspend(); }
(new Fiber('warm'))->start();
[$a, $b] = [new Fiber('job'), new Fiber('job')];
$a->start();
usleep(150000);
$b->start();
$a->resume();
usleep(300000);
$b->resume();
