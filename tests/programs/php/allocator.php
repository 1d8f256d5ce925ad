<?php
// Prints all that a script can learn of PHP's allocator, and then runs into memory_limit.
// It starts, and goes on to that end, at a line of input.

function figures(string $when): void
{
    echo $when, ' ', memory_get_usage(), ' ', memory_get_usage(true), ' ', memory_get_peak_usage(), "\n";
}

echo "ready\n";
fgets(STDIN);
mt_srand(1);
$kept = [];
for ($i = 0; $i < 20000; $i++) {
    $key = mt_rand(0, 999);
    switch (mt_rand(0, 4)) {
        case 0: $kept[$key] = str_repeat('a', mt_rand(1, 1 << mt_rand(1, 14))); break;
        case 1: $kept[$key] = range(0, mt_rand(0, 200)); break;
        case 2: $kept[$key] = (object)['number' => $i]; break;
        case 3: $kept['text'] = ($kept['text'] ?? '') . $i; break;
        case 4: unset($kept[$key]); break;
    }
}
figures('mixed');
$huge = str_repeat('h', 3 << 20);
$huge .= str_repeat('i', 1 << 20);
figures('huge');
unset($huge, $kept);
echo 'collected ', gc_mem_caches(), "\n";
figures('collected');

// This fits only if the allocator gives the pages of the small blocks to the large ones.
foreach ([100, 3000, 100000] as $size) {
    $kept = new SplFixedArray(intdiv(12 << 20, $size + 64));
    for ($i = 0; $i < count($kept); $i++) {
        $kept[$i] = str_repeat('b', $size);
    }
    figures("full of $size");
    unset($kept);
}
ob_start();
phpinfo(INFO_GENERAL);
echo strstr(strstr(ob_get_clean(), 'Zend Memory Manager'), "\n", true), "\n";
if (extension_loaded('FFI')) {
    // Which of free() and efree() takes this back is for the allocator to say.
    FFI::free(FFI::cdef()->new('char[100]', false));
    $block = FFI::cdef()->new('char[100]', false);
    FFI::free(FFI::addr($block[0]));
    figures('foreign');
}
register_shutdown_function('figures', 'last');
for ($kept = []; ; $kept[] = str_repeat('c', 5000)); // endless
