/* The sysinfo provider: the counts behind mpstat and sar. arg0 is the amount by which one grows. */
#include <errno.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "providers/kernel/contention.h"
#include "providers/kernel/vminfo.h"

/* The arguments of the tracepoint sched_switch. */
enum {
    SWITCH_IS_PREEMPTION,
    SWITCH_FROM,
    SWITCH_TO
};

enum call_group {
    READS,
    WRITES,
    EXECS,
    FORKS,
    LOOKUPS,
    MESSAGES,
    SEMAPHORES,
};

enum cpu_state {
    IN_USER,
    IN_KERNEL,
    IDLE,
    IDLE_FOR_IO,
};

#define TICK_PERIOD_NS (10 * NS_PER_MS)

static const char *const *const calls[] = {
    [READS] = (const char *const[]){"read", "readv", "pread64", "preadv", "preadv2", "recvfrom",
                                    "recvmsg", NULL},
    [WRITES] = (const char *const[]){"write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto",
                                     "sendmsg", "sendfile", NULL},
    [EXECS] = (const char *const[]){"execve", "execveat", NULL},
    [FORKS] = (const char *const[]){"fork", "vfork", "clone", "clone3", NULL},
    [LOOKUPS] =
        (const char *const[]){"open",      "openat",     "openat2",   "creat",      "stat",
                              "lstat",     "newfstatat", "statx",     "statfs",     "access",
                              "faccessat", "faccessat2", "readlink",  "readlinkat", "chdir",
                              "chroot",    "execve",     "execveat",  "mkdir",      "mkdirat",
                              "mknod",     "mknodat",    "rmdir",     "unlink",     "unlinkat",
                              "rename",    "renameat",   "renameat2", "link",       "linkat",
                              "symlink",   "symlinkat",  "chmod",     "fchmodat",   "chown",
                              "lchown",    "fchownat",   "truncate",  "utimensat",  "getxattr",
                              "lgetxattr", "setxattr",   "lsetxattr", NULL},
    [MESSAGES] = (const char *const[]){"msgsnd", "msgrcv", NULL},
    [SEMAPHORES] = (const char *const[]){"semop", "semtimedop", NULL},
};

static struct firing *count_one(struct hooks *hooks, struct firing *firing)
{
    firing->arguments[0] = hook_number(hooks, 1);
    return firing;
}

static struct firing *count_at(struct hooks *hooks, const char *tracepoint)
{
    return count_one(hooks, hook_tracepoint(hooks, tracepoint));
}

static const struct location *task_member(struct hooks *hooks, const struct location *task,
                                          const char *member)
{
    return hook_member(hooks, task, "task_struct", member);
}

static void hook_calls(struct hooks *hooks)
{
    count_one(hooks, hook_system_calls(hooks, AT_ENTRY, calls[hooks->parameter]));
}

static void hook_bytes(struct hooks *hooks)
{
    struct firing *firing = hook_system_calls(hooks, AT_RETURN, calls[hooks->parameter]);

    firing->arguments[0] = hook_system_call_result(hooks);
    firing->guard = hook_test(hooks, firing->arguments[0], BPF_JSGE, 0);
}

static void hook_fork_refused(struct hooks *hooks)
{
    count_one(hooks, hook_system_calls(hooks, AT_RETURN, calls[FORKS]))->guard =
        hook_test(hooks, hook_system_call_result(hooks), BPF_JEQ, -EAGAIN);
}

static void hook_thread(struct hooks *hooks)
{
    count_at(hooks, "sched_process_fork");
}

/* The parameter is BPF_JEQ for a child that runs in its parent's memory, and else BPF_JNE. */
static void hook_fork(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    const struct location *child = hook_tracepoint_argument(hooks, 1);
    const struct location *memory = task_member(hooks, child, "mm");
    const struct location *is_process = location_test(arena, task_member(hooks, child, "pid"),
                                                      BPF_JEQ, task_member(hooks, child, "tgid"));
    const struct location *is_wanted =
        location_test(arena, memory, hooks->parameter,
                      task_member(hooks, hook_tracepoint_argument(hooks, 0), "mm"));

    count_at(hooks, "sched_process_fork")->guard =
        hook_if(hooks, is_process, hook_if(hooks, memory, is_wanted));
}

static void hook_switch(struct hooks *hooks)
{
    count_at(hooks, "sched_switch");
}

static void hook_involuntary_switch(struct hooks *hooks)
{
    const struct location *task = hook_tracepoint_argument(hooks, SWITCH_FROM);
    const struct location *could_go_on = location_arithmetic(
        hooks->host->arena, hook_tracepoint_argument(hooks, SWITCH_IS_PREEMPTION), BPF_OR,
        hook_test(hooks, task_member(hooks, task, "__state"), BPF_JEQ, 0));

    count_at(hooks, "sched_switch")->guard =
        hook_if(hooks, could_go_on, task_member(hooks, task, "pid"));
}

static void hook_idle(struct hooks *hooks)
{
    count_at(hooks, "sched_switch")->guard = hook_test(
        hooks, task_member(hooks, hook_tracepoint_argument(hooks, SWITCH_TO), "pid"), BPF_JEQ, 0);
}

static void hook_tick(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    const struct location *task = location_current_task(arena);
    const struct location *idle = hook_number(hooks, IDLE);
    const struct location *busy = hook_test(
        hooks, register_location(arena, register_program_counter()), BPF_JSLT, 0); /* IN_KERNEL */

    if (hooks->parameter == IDLE_FOR_IO) {
        const struct location *queue =
            hook_member(hooks, task_member(hooks, task, "se.cfs_rq"), "cfs_rq", "rq");

        idle = hook_if(hooks, hook_member(hooks, queue, "rq", "nr_iowait.counter"),
                       hook_number(hooks, IDLE_FOR_IO));
    }
    count_one(hooks, hook_clock(hooks, TICK_PERIOD_NS))->guard =
        hook_test(hooks, location_choice(arena, task_member(hooks, task, "pid"), busy, idle),
                  BPF_JEQ, hooks->parameter);
}

static void hook_trap(struct hooks *hooks)
{
    count_at(hooks, "page_fault_user");
}

static void hook_cross_call(struct hooks *hooks)
{
    /* It came with Linux 6.5. */
    if (hook_has_tracepoint(hooks, "csd_queue_cpu")) {
        count_at(hooks, "csd_queue_cpu");
        return;
    }
    count_one(hooks, hook_function(hooks, "send_call_function_single_ipi"));
    count_one(hooks, hook_function(hooks, "native_send_call_func_ipi"));
}

static void hook_contention(struct hooks *hooks)
{
    count_at(hooks, "contention_begin")->guard =
        hook_test(hooks, hook_tracepoint_argument(hooks, 1), BPF_JEQ, hooks->parameter);
}

static void hook_disk_read(struct hooks *hooks)
{
    count_one(hooks, vminfo_hook_transfer(hooks, false, hooks->parameter));
}

static void hook_disk_write(struct hooks *hooks)
{
    count_one(hooks, vminfo_hook_transfer(hooks, true, hooks->parameter));
}

static void hook_delayed_write(struct hooks *hooks)
{
    struct firing *firing = count_one(hooks, vminfo_hook_transfer(hooks, true, USE_METADATA));
    const struct location *is_awaited =
        hook_test(hooks, hook_member(hooks, hook_tracepoint_argument(hooks, 0), "bio", "bi_opf"),
                  BPF_JSET, 1 << hook_enumerator(hooks, "req_flag_bits", "__REQ_SYNC"));

    firing->guard = hook_if(hooks, hook_test(hooks, is_awaited, BPF_JEQ, false), firing->guard);
}

static void hook_buffer(struct hooks *hooks)
{
    count_at(hooks, hooks->parameter == WRITES ? "block_dirty_buffer" : "block_touch_buffer");
}

static void hook_module(struct hooks *hooks)
{
    count_at(hooks, hooks->parameter ? "module_load" : "module_free");
}

static const struct stable_definition sysinfo_probes[] = {
    {"sysread", hook_calls, {AS_INT}, READS},
    {"syswrite", hook_calls, {AS_INT}, WRITES},
    {"readch", hook_bytes, {AS_INT}, READS},
    {"writech", hook_bytes, {AS_INT}, WRITES},
    {"sysexec", hook_calls, {AS_INT}, EXECS},
    {"namei", hook_calls, {AS_INT}, LOOKUPS},
    {"msg", hook_calls, {AS_INT}, MESSAGES},
    {"sema", hook_calls, {AS_INT}, SEMAPHORES},
    {"sysfork", hook_fork, {AS_INT}, BPF_JNE},
    {"sysvfork", hook_fork, {AS_INT}, BPF_JEQ},
    {"procovf", hook_fork_refused, {AS_INT}},
    {"nthreads", hook_thread, {AS_INT}},
    {"pswitch", hook_switch, {AS_INT}},
    {"inv_swtch", hook_involuntary_switch, {AS_INT}},
    {"idlethread", hook_idle, {AS_INT}},
    {"cpu_ticks_user", hook_tick, {AS_INT}, IN_USER},
    {"cpu_ticks_kernel", hook_tick, {AS_INT}, IN_KERNEL},
    {"cpu_ticks_idle", hook_tick, {AS_INT}, IDLE},
    {"cpu_ticks_wait", hook_tick, {AS_INT}, IDLE_FOR_IO},
    {"wait_ticks_io", hook_tick, {AS_INT}, IDLE_FOR_IO},
    {"trap", hook_trap, {AS_INT}},
    {"xcalls", hook_cross_call, {AS_INT}},
    {"mutex_adenters", hook_contention, {AS_INT}, CONTENTION_MUTEX | CONTENTION_SPIN},
    {"rw_rdfails", hook_contention, {AS_INT}, CONTENTION_READ},
    {"rw_wrfails", hook_contention, {AS_INT}, CONTENTION_WRITE},
    {"bread", hook_disk_read, {AS_INT}, USE_METADATA},
    {"bwrite", hook_disk_write, {AS_INT}, USE_METADATA},
    {"bawrite", hook_delayed_write, {AS_INT}},
    {"phread", hook_disk_read, {AS_INT}, USE_DIRECT},
    {"phwrite", hook_disk_write, {AS_INT}, USE_DIRECT},
    {"lread", hook_buffer, {AS_INT}, READS},
    {"lwrite", hook_buffer, {AS_INT}, WRITES},
    {"modload", hook_module, {AS_INT}, true},
    {"modunload", hook_module, {AS_INT}, false},
    {NULL},
};

static void *sysinfo_open(struct host *host)
{
    void *self = stable_open(host, "sysinfo", sysinfo_probes);

    /* Linux has no UFS of this kind, and its interrupt handlers never block. */
    stable_add(self, "intrblk ufsdirblk ufsiget ufsinopage ufsipage",
               (struct stable_definition){.arguments = {AS_INT}});
    return self;
}

const struct provider sysinfo_provider = {
    .name = "sysinfo", .open = sysinfo_open, STABLE_OPERATIONS};
