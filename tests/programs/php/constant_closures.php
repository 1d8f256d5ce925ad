<?php
// One closure in each place where PHP 8.5 takes a constant expression.
#[Attribute] class Check { function __construct(public $test) {} }
const PLAIN = static function () { return func_num_args(); };
#[Check(static function () { return func_num_args(); })]
class Holder {
    const NESTED = [1, ['key' => static function () { return func_num_args(); }]];
    #[Check(static function () { return func_num_args(); })]
    public $own = static function () { return func_num_args(); };
    static $shared = static function () { return func_num_args(); };
}
#[Check(static function () { return func_num_args(); })]
function take($given = static function () { return func_num_args(); }) { $given(); }

(PLAIN)();
Holder::NESTED[1]['key']();
(new Holder()->own)();
(Holder::$shared)();
take();
foreach ([new ReflectionClass('Holder'), new ReflectionProperty('Holder', 'own'), new ReflectionFunction('take')] as $marked)
    ($marked->getAttributes()[0]->newInstance()->test)();
