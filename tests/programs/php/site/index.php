<?php
require __DIR__ . '/Repo.php';

$path = strtok($_SERVER['REQUEST_URI'], '?');
if ($path === '/reset') {
    opcache_reset();
}
$repo = new App\Repo();
echo $repo->find(1, $path) + $repo->find(2, $path), "\n";
if ($path === '/stuck/asleep' || $path === '/stuck/busy') {
    require __DIR__ . '/stuck.php';
}
if (str_starts_with($path, '/hoard')) {
    require __DIR__ . '/hoard.php';
}
