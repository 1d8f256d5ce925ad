/*
 * For LD_PRELOAD. sonde closes a perf event once it has linked a program to it. This keeps a copy
 * among the high descriptors, through which a benchmark can switch sampling off and on.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/bpf.h>

enum {
    FIRST_KEPT = 500,
};

int bpf_link_create(int program, int target, enum bpf_attach_type type, const void *options)
{
    __typeof__(bpf_link_create) *real = dlsym(RTLD_NEXT, "bpf_link_create");

    if (type == BPF_PERF_EVENT)
        fcntl(target, F_DUPFD_CLOEXEC, FIRST_KEPT);
    return real(program, target, type, options);
}
