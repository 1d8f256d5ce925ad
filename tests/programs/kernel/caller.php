<?php
// After a line of input, opens a connection and touches fresh memory.
function dial($port) { return fsockopen("127.0.0.1", $port); }
function fill() { return strlen(str_repeat("x", 40 << 20)); }

echo "ready\n";
fgets(STDIN);
dial((int) $argv[1]);
fill();
echo "done\n";
fgets(STDIN);
