/* What sysinfo takes from vminfo. */
#pragma once

#include "providers/kernel/paging.h"
#include "providers/kernel/stable.h"

/* Fires as pages of these uses (enum page_use) are sent to a disk or asked for; arg0 counts them.
 */
struct firing *vminfo_hook_transfer(struct hooks *hooks, bool is_write, unsigned uses);

/* Faults on absent pages. The routine is a guard that gets the struct file or 0, and leaves arg0.
 */
void vminfo_hook_file_faults(struct hooks *hooks, const char *routine);
