<?php
namespace App;

class Party
{
    private $secret = 'inherited';
    public static $shared = 1;
}

#[\AllowDynamicProperties]
class Customer extends Party
{
    protected string $name;
    public ?Customer $friend = null;
    public int $unset;

    public function __construct(string $name)
    {
        $this->name = $name;
    }

    public function __get($name)
    {
        echo "ran __get\n";
    }

    public function order($items, &$count, ...$rest)
    {
        return ['total' => $count * 1.5];
    }

    public static function refuse(int $code)
    {
        throw new \DomainException("no $code", $code);
    }
}

function show($value)
{
    return $value;
}

function quit()
{
    exit;
}

if (isset($argv[1])) {
    return require $argv[1];
}
$ada = new Customer('Ada');
$ada->friend = new Customer('Bob');
$ada->added = 'later';
$count = 3;
$ada->order(['sku' => 'a-1', 7 => [10, 20, 30], 'größe' => true, 'none' => null], $count, '42');
for ($code = 1; $code <= 10; $code++) {
    try {
        $code % 5 ? show($code % 2 ? 'odd' : 'even') : Customer::refuse($code);
    } catch (\Exception $caught) {
    }
}
quit();
