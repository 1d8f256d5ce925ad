<?php
// Keeps 2 MB until the request ends, which for /hoard/stuck is never.
$path = $_SERVER['REQUEST_URI'];
for ($hoard = [], $i = 0; $i < 20000 || $path === '/hoard/endless'; $i++) {
    $hoard[] = str_pad($path, 70);
}
echo memory_get_usage(), "\n";
if ($path === '/hoard/stuck') {
    sleep(600);
}
