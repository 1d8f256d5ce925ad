/*
 * The fsinfo provider: operations on files. Linux's VFS has no tracepoints, so each probe fires as
 * a system call that asks for its operation returns.
 */
#include <fcntl.h>
#include <string.h>

#include "providers/kernel/vminfo.h"

enum {
    NONE = -1,
};

enum condition {
    ALWAYS,
    IF_SET,    /* any of the bits of `value` in the argument `tested` */
    IF_CLEAR,  /* none of them */
    IF_EQUAL,  /* it is `value` */
    IF_MAPPED, /* none of them, and the call has succeeded */
    IF_NAMED,  /* the path is not empty */
    IF_LOCKING /* it is one of fcntl's commands for locks */
};

/* The calls of one row have their arguments in the same places. */
static const struct source {
    const char *probe;
    const char *calls;
    int descriptor; /* with a path, that of the directory in which it starts */
    int path;
    enum condition condition;
    unsigned tested;
    int value;
} sources[] = {
    {"read", "read readv pread64 preadv preadv2", 0, NONE},
    {"read", "sendfile", 1, NONE},
    {"read", "copy_file_range splice", 0, NONE},
    {"write", "write writev pwrite64 pwritev pwritev2 sendfile", 0, NONE},
    {"write", "copy_file_range splice", 2, NONE},
    {"open", "open creat", NONE, 0},
    {"open", "openat openat2", 0, 1},
    {"close", "close", 0, NONE},
    {"create", "creat mknod", NONE, 0},
    {"create", "mknodat", 0, 1},
    {"create", "open", NONE, 0, IF_SET, 1, O_CREAT},
    {"create", "openat", 0, 1, IF_SET, 2, O_CREAT},
    {"lookup",
     "open creat stat lstat access readlink chdir truncate unlink rmdir chmod chown lchown", NONE,
     0},
    {"lookup",
     "openat openat2 newfstatat statx faccessat faccessat2 readlinkat unlinkat fchmodat fchownat",
     0, 1, IF_NAMED},
    {"getattr", "fstat", 0, NONE},
    {"getattr", "stat lstat", NONE, 0},
    {"getattr", "newfstatat statx", 0, 1},
    {"setattr", "fchmod fchown ftruncate", 0, NONE},
    {"setattr", "chmod chown lchown truncate utime utimes", NONE, 0},
    {"setattr", "fchmodat fchownat utimensat futimesat", 0, 1},
    {"access", "access", NONE, 0},
    {"access", "faccessat faccessat2", 0, 1},
    {"remove", "unlink", NONE, 0},
    {"remove", "unlinkat", 0, 1, IF_CLEAR, 2, AT_REMOVEDIR},
    {"rmdir", "rmdir", NONE, 0},
    {"rmdir", "unlinkat", 0, 1, IF_SET, 2, AT_REMOVEDIR},
    {"mkdir", "mkdir", NONE, 0},
    {"mkdir", "mkdirat", 0, 1},
    {"link", "link", NONE, 1},
    {"link", "linkat", 2, 3},
    {"symlink", "symlink", NONE, 1},
    {"symlink", "symlinkat", 1, 2},
    {"rename", "rename", NONE, 0},
    {"rename", "renameat renameat2", 0, 1},
    {"readlink", "readlink", NONE, 0},
    {"readlink", "readlinkat", 0, 1},
    {"readdir", "getdents getdents64", 0, NONE},
    {"fsync", "fsync fdatasync sync_file_range", 0, NONE},
    {"seek", "lseek", 0, NONE},
    {"ioctl", "ioctl", 0, NONE},
    {"setfl", "fcntl", 0, NONE, IF_EQUAL, 1, F_SETFL},
    {"frlock", "fcntl", 0, NONE, IF_LOCKING, 1},
    {"frlock", "flock", 0, NONE},
    {"space", "fallocate", 0, NONE},
    {"map", "mmap", 4, NONE, IF_CLEAR, 3, 0x20 /* MAP_ANONYMOUS */},
    {"addmap", "mmap", 4, NONE, IF_MAPPED, 3, 0x20},
    {"getsecattr", "fgetxattr", 0, NONE},
    {"getsecattr", "getxattr lgetxattr", NONE, 0},
    {"setsecattr", "fsetxattr", 0, NONE},
    {"setsecattr", "setxattr lsetxattr", NONE, 0},
};

static const struct location *is_between(struct hooks *hooks, const struct location *value,
                                         int least, int most)
{
    return hook_if(hooks, hook_test(hooks, value, BPF_JGE, least),
                   hook_test(hooks, value, BPF_JLE, most));
}

static const struct location *condition_of(struct hooks *hooks, const struct source *source)
{
    struct arena *arena = hooks->host->arena;
    const struct location *tested =
        location_narrow(arena, hook_system_call_argument(hooks, source->tested), 4, false);

    switch (source->condition) {
    case IF_SET:
        return hook_test(hooks, tested, BPF_JSET, source->value);
    case IF_CLEAR:
        return hook_test(hooks, hook_test(hooks, tested, BPF_JSET, source->value), BPF_JEQ, false);
    case IF_EQUAL:
        return hook_test(hooks, tested, BPF_JEQ, source->value);
    case IF_MAPPED:
        return hook_test(hooks,
                         location_arithmetic(arena,
                                             hook_test(hooks, tested, BPF_JSET, source->value),
                                             BPF_OR, hook_system_call_errno(hooks)),
                         BPF_JEQ, 0);
    case IF_NAMED:
        return location_user(arena, hook_system_call_argument(hooks, source->path), 0, 1, false);
    case IF_LOCKING:
        return location_arithmetic(arena, is_between(hooks, tested, F_GETLK, F_SETLKW), BPF_OR,
                                   is_between(hooks, tested, F_OFD_GETLK, F_OFD_SETLKW));
    case ALWAYS:
        break;
    }
    return hook_number(hooks, true);
}

static struct firing *hook_calls(struct hooks *hooks, enum boundary boundary, const char *calls)
{
    struct arena *arena = hooks->host->arena;
    VECTOR(const char *) names = {0};

    for (char *rest = arena_string(arena, calls); rest;)
        vector_push_in(arena, &names, strsep(&rest, " "));
    vector_push_in(arena, &names, NULL);
    return hook_system_calls(hooks, boundary, names.items);
}

static void hook_source(struct hooks *hooks, const struct source *source)
{
    /* After close() the file is gone. */
    enum boundary boundary = string_equals(source->probe, "close") ? AT_ENTRY : AT_RETURN;
    struct firing *firing = hook_calls(hooks, boundary, source->calls);
    const struct location *result = hook_system_call_result(hooks);
    const struct location *descriptor = source->descriptor == NONE
                                            ? hook_number(hooks, AT_FDCWD)
                                            : hook_system_call_argument(hooks, source->descriptor);
    const struct location *path = source->path == NONE
                                      ? hook_number(hooks, 0)
                                      : hook_system_call_argument(hooks, source->path);
    const struct location *opened =
        string_equals(source->probe, "open") ? result : hook_number(hooks, NONE);

    firing->guard = hook_if(
        hooks, condition_of(hooks, source),
        location_routine(hooks->host->arena, "file_operand", descriptor, path, opened, NULL));
    firing->arguments[0] = hook_left_argument(hooks, 0);
    if (boundary == AT_ENTRY)
        return;
    firing->error_number = hook_system_call_errno(hooks);
    if (string_equals(source->probe, "read") || string_equals(source->probe, "write"))
        firing->arguments[1] = hook_if(hooks, hook_test(hooks, result, BPF_JSGT, 0), result);
}

static void hook_operation(struct hooks *hooks)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (string_equals(sources[i].probe, hooks->probe->name))
            hook_source(hooks, &sources[i]);
}

static void hook_get_page(struct hooks *hooks)
{
    vminfo_hook_file_faults(hooks, "file_operand_of_file");
}

static void hook_put_page(struct hooks *hooks)
{
    struct firing *firing = vminfo_hook_transfer(hooks, true, USE_FILE | USE_PROGRAM);

    firing->guard = hook_if(hooks, firing->guard,
                            location_routine(hooks->host->arena, "file_operand_of_pages",
                                             hook_tracepoint_argument(hooks, 0), NULL));
    firing->arguments[0] = hook_left_argument(hooks, 0);
}

static void hook_unmap(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    struct firing *firing = hook_calls(hooks, AT_ENTRY, "munmap");
    const struct location *file =
        location_routine(arena, "paging_file_at", hook_system_call_argument(hooks, 0), NULL);

    firing->guard = location_routine(arena, "file_operand_of_file", file, NULL);
    firing->arguments[0] = hook_left_argument(hooks, 0);
}

/* clang-format off */
#define AS_OPERATION {"struct file_operand *", "fileinfo_t *"}, {"ssize_t"}
/* clang-format on */

static const struct stable_definition paging_probes[] = {
    {"getpage", hook_get_page, {AS_OPERATION}, .function = "fop_getpage"},
    {"putpage", hook_put_page, {AS_OPERATION}, .function = "fop_putpage"},
    {"delmap", hook_unmap, {AS_OPERATION}, .function = "fop_delmap"},
    {NULL},
};

static void *fsinfo_open(struct host *host)
{
    struct stable_definition model = {NULL, hook_operation, {AS_OPERATION}};
    void *self = stable_open(host, "fsinfo", paging_probes);

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        model.function = arena_format(host->arena, "fop_%s", sources[i].probe);
        if (i == 0 || !string_equals(sources[i].probe, sources[i - 1].probe))
            stable_add(self, sources[i].probe, model);
    }
    model.function = NULL;
    model.hook = stable_hook_unseen;
    stable_add(self, "poll inactive", model);
    model.hook = NULL;
    stable_add(
        self, "fid rwlock rwunlock cmp realvp dump dumpctl pathconf pageio dispose shrlock vnevent",
        model);
    return self;
}

const struct provider fsinfo_provider = {.name = "fsinfo", .open = fsinfo_open, STABLE_OPERATIONS};
