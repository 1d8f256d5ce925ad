<?php
// Installs a seccomp filter that kills the process for any call but read, write, brk and exit_group,
// once it has read a line. Then, for each further line, it loads a new function and calls it.
$libc = FFI::cdef('
    struct rule { uint16_t code; uint8_t if_true, if_false; uint32_t value; };
    struct filter { uint16_t count; struct rule *rules; };
    int prctl(int, unsigned long, void *, unsigned long, unsigned long);
    void _exit(int);');

function sandbox($libc)
{
    $rows = [[0x20, 0, 0, 0]];
    foreach ([0, 1, 12, 231] as $allowed)
        array_push($rows, [0x15, 0, 1, $allowed], [0x06, 0, 0, 0x7fff0000]);
    $rows[] = [0x06, 0, 0, 0x80000000];
    $rules = $libc->new('struct rule[' . count($rows) . ']');
    foreach ($rows as $i => $row)
        [$rules[$i]->code, $rules[$i]->if_true, $rules[$i]->if_false, $rules[$i]->value] = $row;
    $filter = $libc->new('struct filter');
    $filter->count = count($rows);
    $filter->rules = FFI::addr($rules[0]);
    return $libc->prctl(38, 1, null, 0, 0) === 0 && $libc->prctl(22, 2, FFI::addr($filter), 0, 0) === 0;
}

echo "ready\n";
fgets(STDIN);
echo sandbox($libc) ? "sandboxed\n" : "no filter\n";
for ($i = 0; fgets(STDIN); $i++)
    echo eval("function late_$i() { return $i; } return late_$i();"), "\n";
$libc->_exit(0);
