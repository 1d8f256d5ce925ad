/* Intel's CET. */
#include "arch/shadow_stack.h"

const char shadow_stack_status[] = "\nx86_Thread_features:\tshstk";
const char shadow_stack_tunable[] = "SHSTK";
