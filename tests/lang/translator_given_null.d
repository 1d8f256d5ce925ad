/* args: -q
 * stdout: 7
 * stdout: fault 1
 * stdout: fault 1
 * stdout: fault 1
 */
struct inner { int value; };
struct outer { int value; int fixed; };
translator struct outer <struct inner *from> { value = from->value; fixed = 7; };

BEGIN { printf("%d\n", xlate<struct outer>(NULL).fixed); }
BEGIN { trace(xlate<struct outer *>(NULL)->value); }
BEGIN { trace(xlate<psinfo_t>(NULL).pr_pid); }
BEGIN { trace(xlate<lwpsinfo_t *>((struct task_struct *)NULL)->pr_lwpid); }
BEGIN { exit(0); }
ERROR { printf("fault %d\n", arg4); }
