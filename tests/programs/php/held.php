<?php
// Each way to hold memory has 200 strings of a size class of its own. A line of input adds a leak.
function load(int $bytes): array {
    for ($i = 0; $i < 200; $i++) $strings[] = str_repeat('x', $bytes - 32);
    return $strings;
}
function payload(): array { return load(1024); }

class Base { private $hidden; protected static $inherited; function hide() { $this->hidden = payload(); } }
class Session extends Base { public $hidden; public $buffer; public $next; }
class Registry extends Base {
    public static $sessions = [];
    public static $late = [];
    static function inherit() { self::$inherited = payload(); }
    static function memo() { static $memo; $memo = payload(); }
    function bound() { return function () {}; }
}
function remember() { static $seen; $seen = payload(); }
function produce() { $batch = payload(); foreach (payload() as $row) yield 1; }
function in_fiber() { $local = payload(); Fiber::suspend(); }

function plant() {
    global $config, $dynamic, $shared, $capturing, $bound, $generator, $fiber, $storage, $wrapped,
        $queue, $fixed, $heap, $weak, $map, $key, $list, $shadowing, $odd;
    for ($i = 0; $i < 200; $i++) {
        Registry::$sessions["id$i"] = $session = new Session;
        $session->buffer = str_pad($i, 992);
        $node = new Session;
        $node->buffer = str_pad($i, 992);
        $node->next = $list;
        $list = $node;
    }
    Registry::inherit();
    Registry::memo();
    remember();
    $config = ['log' => payload(), 'level' => 1];
    $dynamic = new stdClass;
    $dynamic->extra = payload();
    $odd = new stdClass;
    $odd->{"\e[31m"} = payload();
    $shadowing = new Session;
    $shadowing->hide();
    $referred = payload();
    $shared = [&$referred, &$referred];
    $captured = payload();
    $capturing = function () use ($captured) {};
    $owner = new Registry;
    $owner->hide();
    $bound = $owner->bound();
    $generator = produce();
    $generator->current();
    $storage = new SplObjectStorage;
    $stored = new Session;
    $stored->buffer = payload();
    $storage[$stored] = payload();
    $wrapped = new ArrayObject(payload());
    $queue = new SplQueue;
    foreach (payload() as $string) $queue[] = $string;
    $fixed = SplFixedArray::fromArray(payload());
    $heap = new SplMinHeap;
    foreach (payload() as $string) $heap->insert($string);
    if (PHP_VERSION_ID >= 80100) {
        $fiber = new Fiber('in_fiber');
        $fiber->start();
        $map = new WeakMap;
        $map[$key = new stdClass] = payload();
    }
    $handled = payload();
    register_shutdown_function(function () use ($handled) {});
    $cycle = new Session;
    $cycle->next = $cycle;
    $cycle->buffer = payload();
    $weak = WeakReference::create($cycle);
    $ring = payload();
    $ring[] = &$ring;
}

function serve($argument) {
    foreach ([payload()] as $_) {
        unset($_);
        while (fwrite(STDOUT, memory_get_usage() . " used\n") && fgets(STDIN))
            for ($i = 0; $i < 4000; $i++)
                Registry::$late[] = str_pad($i, 2000); // late
    }
}

gc_disable();
plant();
for ($i = 0; $i < ($argv[1] ?? 0); $i++) {
    $many[] = $session = new Session;
    $session->buffer = "value $i";
}
if (isset($argv[2])) shuffle($many);
serve(payload(), payload());
