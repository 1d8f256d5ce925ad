<?php
// Ends calls in the way that its argument names.
function t_inner($name, $end) { $end(); }
function t_outer($name, $end) { t_inner("$name.inner", $end); }
function in_fiber($name, $end) {
    $fiber = new Fiber('t_outer');
    $fiber->start($name, $end);
    return $fiber;
}
function waiting($name) { return in_fiber($name, fn() => Fiber::suspend()); }
function fail() { @trigger_error('stop', E_USER_ERROR); }
function steps($name) { try { yield 1; } finally { t_inner($name, 'time'); } }

register_shutdown_function('t_inner', 'last', 'time');
t_outer('main', match ($argv[1]) {
    'user error' => 'fail',
    'handled error' => function () { set_error_handler(fn() => true); fail(); },
    'declined error' => function () { set_error_handler(fn() => false); fail(); },
    'memory' => function () { ini_set('memory_limit', '4M'); str_repeat('x', 8 << 20); },
    'soap' => function () { try { new SoapClient('/no/such.wsdl'); } catch (SoapFault) {} },
    'exit' => fn() => exit(),
    'hang-up' => function () { fclose(STDOUT); echo 'nobody reads this'; },
    'generator destroyed' => fn() => steps('finally')->current(),
    'overlap' => function () { [$a, $b] = [waiting('a'), waiting('b')]; $a->resume(); $b->resume(); },
    'fiber destroyed' => function () { waiting('a'); },
    'error in fiber' => function () { $a = waiting('a'); in_fiber('b', 'fail'); },
    'exit in fiber' => fn() => in_fiber('a', fn() => exit()),
    'fiber left' => function () { $GLOBALS['a'] = waiting('a'); throw new LogicException(); },
});
