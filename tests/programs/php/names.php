<?php
// Functions to be named, and never called.
namespace App {
    class Shop {
        function checkout() { return rand(); }
        function open() { return rand(); }
        function close() { return rand(); }
    }
    class Kiosk extends Shop {}
    class_alias(Shop::class, 'App\Outlet');
    function helper() { return rand(); }
}

namespace {
    class Hook {
        function fire() { return rand(); }
        function dispatch() { return rand(); }
    }
    function fire() { return rand(); }
    (function () { echo "ready\n"; })();
    fgets(STDIN);
}
