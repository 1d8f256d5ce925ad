<?php
function wait_for_payment(): void
{
    sleep(600);
}

function spin(): void
{
    for ($end = time() + 600; time() < $end;);
}

$path === '/stuck/asleep' ? wait_for_payment() : spin();
