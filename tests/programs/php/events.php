<?php
class Cart
{
    public function total()
    {
        trigger_error('empty cart', E_USER_NOTICE);
        throw new RangeException();
    }
}

set_error_handler(fn () => true);
require __DIR__ . '/site/Repo.php';
try {
    (new Cart())->total();
} catch (LogicException $caught) {
} catch (RuntimeException $caught) {
}
