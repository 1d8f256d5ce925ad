<?php
// Loops whose traces take in a callee that leaves the least mark, one for each way of calling.
// For each line of input it does a round of them, and says how often it called what. A line may
// name one function and its rounds instead. In a web server, the path names the function.
function t_function($x) { return $x; }
function t_deep($x) { return $x; }
function t_by_name($x) { return $x; }

trait Mixed_in { function t_trait($x) { return $x; } }

class Base
{
    final function t_final($x) { return $x; }
    function t_inherited($x) { return $x; }
}

class Leaves extends Base
{
    use Mixed_in;

    function t_method($x) { return $x; }
    static function t_static($x) { return $x; }
    function t_variable($x) { return $x; }
    private function t_private($x) { return $x; }
    function own($x) { return $this->t_private($x); }
    function fixed($x) { return $this->t_final($x); }
    function through($x) { return t_deep($x); }
    function t_looping($x) { for ($i = 0; $i < 3; $i++) $x ^= $i; return $x; }
}

class Made { function __construct($x) {} }
class Plain { function turn($x) { return ($x * 31 + 7) & 0xffff; } }
class Late { function turn($x) { return $x; } }
class Summing { function turn($x) { return crc32("$x") & 0xffff; } }
class Pushing { function turn($x) { $GLOBALS['stack']->push($x); return $GLOBALS['stack']->pop(); } }

function by_function($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += t_function($i); return $s; }
function by_method($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->t_method($i); return $s; }
function by_inherited($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->t_inherited($i); return $s; }
function by_trait($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->t_trait($i); return $s; }
function by_static($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += Leaves::t_static($i); return $s; }
function by_private($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->own($i); return $s; }
function by_final($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->fixed($i); return $s; }
function by_deep($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->through($i); return $s; }
function by_looping($o, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $o->t_looping($i); return $s; }
function by_variable($o, $n, $m = 't_variable') { for ($s = $i = 0; $i < $n; $i++) $s += $o->$m($i); return $s; }
function by_by_name($o, $n, $f = 't_by_name') { for ($s = $i = 0; $i < $n; $i++) $s += $f($i); return $s; }
function by_new($o, $n) { for ($i = 0; $i < $n; $i++) new Made($i); return $n; }
function by_closure($f, $n) { for ($s = $i = 0; $i < $n; $i++) $s += $f($i); return $s; }
function turns($o, $n) { for ($x = $i = 0; $i < $n; $i++) $x = $o->turn($x); return $x; }

function bystander($n) { return turns(new Plain(), $n); }
function late($n) { return turns(new Late(), $n); }
function late_built_ins($n) { return turns(new Summing(), $n) + turns(new Pushing(), $n); }
function afresh($n) { for ($o = new Summing(), $x = $i = 0; $i < $n; $i++) $x = $o->turn($x); return $x; }
function reset_cache() { opcache_reset(); }
function list_new_traces() { ini_set('opcache.jit_debug', 1 << 18); }

function round_of_work()
{
    $ways = ['function', 'method', 'inherited', 'trait', 'static', 'private', 'final', 'deep', 'looping', 'variable', 'by_name'];
    $sum = by_new(null, 1000) + by_closure(fn($x) => $x, 1000) + bystander(1000);
    $calls = ['__construct' => 1000, 'closure-inlined.php-' . __LINE__ - 1 => 1000];
    foreach ($ways as $way) {
        $sum += "by_$way"(new Leaves(), 1000);
        $calls["t_$way"] = 1000;
    }
    return json_encode(['sum' => $sum, 'calls' => $calls]);
}

$stack = new SplStack();
if (PHP_SAPI !== 'cli') exit((string) ltrim($_SERVER['REQUEST_URI'], '/')(1000));
while (($line = fgets(STDIN)) !== false) {
    [$what, $rounds] = explode(' ', trim($line) . ' 0');
    echo ($what ?: 'round_of_work')((int) $rounds), "\n";
}
