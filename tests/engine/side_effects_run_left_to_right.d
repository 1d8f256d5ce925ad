/* args: -q
 * stdout: 1 2 3
 * stdout: 43
 * stdout: 15 12
 * stdout: 6 5
 * stdout: cd
 * stdout: 4 5: 6
 */
BEGIN { n = 1; printf("%d %d %d\n", n++, n++, n); printf("%d\n", n++ + n++ * 10); }
BEGIN { n = 10; n += (n = 5); self->n = 6; self->n += self->n++; printf("%d %d\n", n, self->n); }
BEGIN { n = 5; seen[n++] = n++; printf("%d %d\n", n - 1, seen[6]); }
BEGIN { n = 2; printf("%s\n", substr("abcdef", n++, --n)); }
BEGIN { n = 4; @[n++, n++] = sum(n); printa("%d %d: %@d\n", @); exit(0); }
