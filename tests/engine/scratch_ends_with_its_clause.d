/* args: -q
 * stdout: fault 1
 * stdout: 1 0
 */
BEGIN { first = (int *)alloca(4); *first = 7; }
BEGIN { trace(*first); }
BEGIN { second = (int *)alloca(4); printf("%d %d\n", first == second, *second); exit(0); }
ERROR { printf("fault %d\n", arg4); }
