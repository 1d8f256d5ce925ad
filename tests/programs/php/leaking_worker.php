<?php
// Leaks 1 MB a second, beside a full cache that turns over and 100 times as much garbage.
// It runs until its input ends, and answers each line of that with memory_get_usage().

final class Session
{
    public $token;

    public function __construct(string $token)
    {
        $this->token = $token;
    }
}

final class Registry
{
    public static array $sessions = [];

    public static function remember(int $number): void
    {
        self::$sessions[] = new Session(str_repeat('s', 900) . $number); // leak
    }
}

function cache(array &$cache, int $number): void
{
    $cache[$number % 2000] = str_repeat('c', 2000) . $number; // cache
}

function render(int $number): int
{
    $rows = [];
    for ($i = 0; $i < 40; $i++) {
        $rows[] = str_repeat('g', 1200) . $number; // garbage
    }
    return strlen(implode(',', $rows)); // buffer
}

$cache = [];
for ($number = 0; $number < 2000; $number++) {
    cache($cache, $number);
}
stream_set_blocking(STDIN, false);
echo "ready\n";
$start = hrtime(true);
for ($served = 0; !feof(STDIN); usleep(5000)) {
    while ($served < (hrtime(true) - $start) / 1e6) {
        render($served);
        for ($i = 0; $i < 16; $i++) {
            cache($cache, $number++);
        }
        Registry::remember($served++);
    }
    if (fgets(STDIN) !== false) {
        echo 'usage ', memory_get_usage(), "\n";
    }
}
