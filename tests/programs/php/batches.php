<?php
// Work for tests/runtime/test_batches.py, like that of java/Batches.java. Each line of input,
// "Batches METHOD SEED TASKS", is answered with the calls of step that it made.
class Batches
{
    public static int $steps;

    static function step($number)
    {
        self::$steps++;
        if ($number % 7 == 0) self::rare($number);
        if ($number % 11 == 0) is_executable('/');
        if ($number % 13 == 0) throw new LogicException();
        return $number;
    }

    static function rare($number)
    {
        return $number;
    }

    static function outer($give_way)
    {
        for ($i = mt_rand(0, 4); $i >= 0; $i--) {
            for ($j = mt_rand(0, 99); $j > 0; $j--) {
                try {
                    self::step(mt_rand(0, 999));
                } catch (LogicException) {
                }
            }
            $give_way();
        }
    }

    static function alone($tasks)
    {
        while ($tasks--) self::outer(fn() => 0);
    }

    // Each child goes on from its parent's open ring, and is killed with hits in its own.
    static function apart($tasks)
    {
        for ($i = 0; $i < $tasks; $i++) {
            [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            self::alone(1);
            $child = pcntl_fork();
            if ($child == 0) {
                self::alone(1);
                fwrite($theirs, self::$steps . "\n");
                sleep(600);
            }
            self::$steps = (int) fgets($ours);
            posix_kill($child, SIGKILL);
            pcntl_waitpid($child, $status);
        }
    }

    static function logical($tasks)
    {
        for ($fibers = []; $tasks--;) $fibers[] = new Fiber(fn() => self::outer(Fiber::suspend(...)));
        while ($fibers) {
            $fiber = array_shift($fibers);
            $fiber->isStarted() ? $fiber->resume() : $fiber->start();
            if (!$fiber->isTerminated()) $fibers[] = $fiber;
        }
    }
}

echo "ready\n";
while ($line = fgets(STDIN)) {
    [, $method, $seed, $tasks] = explode(' ', trim($line));
    mt_srand((int) $seed);
    Batches::$steps = 0;
    Batches::$method((int) $tasks);
    echo Batches::$steps, "\n";
}
