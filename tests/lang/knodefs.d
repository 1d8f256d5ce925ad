/* args: -q -x knodefs
 * stdout: fault 1
 */
BEGIN { trace(`no_such_variable); }
BEGIN { exit(0); }
ERROR { printf("fault %d\n", arg4); }
