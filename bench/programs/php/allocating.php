<?php
// Does nothing but allocate and free, ten frames deep: about 3 million blocks for each line of input.

function rows(int $depth): int
{
    if ($depth > 0) {
        return rows($depth - 1);
    }
    for ($i = 0; $i < 200000; $i++) {
        for ($j = 0, $rows = []; $j < 5; $j++) {
            $rows[] = ['name' => "row $j"];
        }
    }
    return count($rows);
}

while (fgets(STDIN) !== false) {
    echo rows(9), "\n";
}
