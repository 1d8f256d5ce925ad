<?php
class Stamp extends DateTimeImmutable {}

function mixed_values($number, $text, $flag, $list, $object, $real, $default = 7) { return strrev($text); }
function extra() { return func_num_args(); }
function by_reference(&$number) { $number++; return $number; }
function letters() { yield 'a'; yield 'b'; return 'end'; }
function fails() { throw new DomainException(); }
function quits() { exit(0); }

$text = getenv('NO_SUCH_VARIABLE') ?: 'hello';
mixed_values(-42, $text, true, [1, 2, 3], new ArrayObject(), 2.9);
extra(10, 20, 30);
$number = 5;
by_reference($number);
foreach (letters() as $letter) {}
md5($text);
(new Stamp('2001-02-03'))->format('Y');
try { fails(); } catch (Exception $caught) {}
try { @str_repeat($text, -1); } catch (ValueError $caught) {}
quits();
