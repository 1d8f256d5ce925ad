<?php
// Runs one function after another at the same addresses. Each looks for a file in /absent that is
// named as the frame that calls look() should be, with its line.
function look(string $frame) { @readlink("/absent/$frame"); }

class A { function __call($name, $arguments) { look('A::__call@' . __LINE__); } }
class B { function __call($name, $arguments) { look('B::__call@' . __LINE__); } }

function declare_and_call(int $number, string $folder)
{
    $body = str_repeat("\n", $number) . "look('f$number@' . __LINE__);";
    file_put_contents("$folder/$number.php", "<?php function f$number() { $body }");
    require "$folder/$number.php";
    for ($i = 0; $i < 2; $i++) ("f$number")();
}

if (PHP_SAPI != 'cli') {
    declare_and_call($_GET['number'], $_SERVER['DOCUMENT_ROOT']);
    if (function_exists('opcache_reset')) opcache_reset();
    exit;
}
$closure = function () { look(static::class . '::{closure}@' . __LINE__); };
for ($number = 1; $number <= 4; $number++) {
    $object = $number % 2 ? new A : new B;
    $object->absent();
    $closure->call($object);
    $closure->bindTo($object, $object)();
    eval(str_repeat("\n", $number) . "look('{include}@' . __LINE__);");
}
for ($number = 1; function_exists('pcntl_fork') && $number <= 4; $number++) {
    if (pcntl_fork() == 0) exit(declare_and_call($number, $argv[1]));
    pcntl_wait($status);
}
