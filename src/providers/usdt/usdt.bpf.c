/* For an argument that is a thread-local variable. */
#include "bpf/arch/thread_pointer.h"

ROUTINE usdt_thread_pointer(struct workspace *space)
{
    (void)space;
    return current_thread_pointer();
}
