/* args: -q
 * stdout: 1
 */
BEGIN { held = speculation(); speculate(held); reached++; }
BEGIN { discard(held); }
BEGIN { speculate(held); reached += 10; }
BEGIN { speculate(0); reached += 100; }
BEGIN { printf("%d\n", reached); exit(0); }
