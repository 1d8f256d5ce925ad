<?php
// Two lines lose blocks from malloc, through the same native frames.
$libc = FFI::cdef('void *malloc(size_t);');

function small(FFI $libc): void
{
    $libc->malloc(1000); // leak small
}

function large(FFI $libc): void
{
    $libc->malloc(3000); // leak large
}

echo "ready\n";
fgets(STDIN);
for ($turn = 0; $turn < 6000; $turn++) {
    small($libc);
    large($libc);
}
echo "done\n";
fgets(STDIN);
