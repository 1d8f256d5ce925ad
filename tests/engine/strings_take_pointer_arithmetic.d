/* args: -q
 * stdout: llo ello l 2 bc
 * stdout: fault 1
 */
BEGIN { s = "hello"; printf("%s %s %c %d %s\n", s + 2, 3 + s - 2, *(s + 3), (s + 2) - s, "abc" + 1); }
BEGIN { s = NULL; trace(*(s + 1)); }
BEGIN { exit(0); }
ERROR { printf("fault %d\n", arg4); }
