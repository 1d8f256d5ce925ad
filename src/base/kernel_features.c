/* Trying kernel features, and explaining refusals. */
#include "base/kernel_features.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/bpf_calls.h"
#include "base/file.h"
#include "base/procfs.h"

static bool was_opened(int fd)
{
    return fd >= 0 && close(fd) == 0;
}

/* The errno of a uprobe_multi link to a directory, which says how far the kernel got. */
static int refuse_uprobe_link(unsigned attach_type, int pid)
{
    int program = load_trial_program((struct trial_program){BPF_PROG_TYPE_KPROBE, attach_type});
    uint64_t offset = 0;
    struct uprobe_multi_link request = {
        .program_fd = program,
        .attach_type = attach_type,
        .path = (uintptr_t) "/",
        .offsets = (uintptr_t)&offset,
        .count = 1,
        .pid = pid,
    };

    if (program < 0)
        return errno;

    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
    int number = was_opened(link) ? 0 : errno;

    close(program);
    return number;
}

static bool try_tracing(void)
{
    return was_opened(load_trial_program((struct trial_program){BPF_PROG_TYPE_RAW_TRACEPOINT}));
}

static bool try_btf(void)
{
    return access("/sys/kernel/btf/vmlinux", R_OK) == 0;
}

static bool try_uprobes(void)
{
    return kernel_event_source("uprobe") >= 0;
}

static bool try_uprobe_multi(void)
{
    return refuse_uprobe_link(ATTACH_UPROBE_MULTI, 0) == EBADF;
}

/* The change that mended the filter also made a negative pid invalid. */
static bool try_uprobe_multi_pid(void)
{
    return kernel_has(FEATURE_UPROBE_MULTI) &&
           refuse_uprobe_link(ATTACH_UPROBE_MULTI, -1) == EINVAL;
}

static bool try_uprobe_session(void)
{
    return refuse_uprobe_link(ATTACH_UPROBE_SESSION, 0) == EBADF;
}

static bool try_sleepable_uprobes(void)
{
    return was_opened(load_trial_program((struct trial_program){BPF_PROG_TYPE_KPROBE, 0, true}));
}

static bool try_kprobes(void)
{
    return kernel_event_source("kprobe") >= 0;
}

/* Loading is not enough: a kernel without ftrace refuses only when the program is attached. */
static bool try_fentry(void)
{
    struct btf *btf = try_btf() ? btf__load_vmlinux_btf() : NULL;
    int id = btf ? btf__find_by_name_kind(btf, "bpf_fentry_test1", BTF_KIND_FUNC) : -1;
    struct trial_program trial = {BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, .btf_id = id};
    int program = id > 0 ? load_trial_program(trial) : -1;
    bool works = program >= 0 && was_opened(bpf_raw_tracepoint_open(NULL, program));

    file_close(&program);
    btf__free(btf);
    return works;
}

static bool try_cpu_clock(void)
{
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(clock),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .disabled = 1,
    };

    return was_opened((int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

static const struct {
    const char *name;
    bool (*try)(void);
    const char *needs;
} features[FEATURE_COUNT] = {
    [FEATURE_TRACING] = {"BPF tracing programs", try_tracing, "CONFIG_BPF_EVENTS"},
    [FEATURE_BTF] = {"BTF type information", try_btf, "CONFIG_DEBUG_INFO_BTF"},
    [FEATURE_UPROBES] = {"uprobes", try_uprobes, "CONFIG_UPROBE_EVENTS"},
    [FEATURE_UPROBE_MULTI] = {"uprobe_multi links", try_uprobe_multi, "version 6.6 or later"},
    [FEATURE_UPROBE_MULTI_PID] = {"uprobe_multi links for all threads", try_uprobe_multi_pid,
                                  "version 6.10 or later"},
    [FEATURE_UPROBE_SESSION] = {"uprobe sessions", try_uprobe_session, "version 6.13 or later"},
    [FEATURE_SLEEPABLE_UPROBES] = {"sleepable uprobes", try_sleepable_uprobes,
                                   "version 6.0 or later"},
    [FEATURE_KPROBES] = {"kprobes", try_kprobes, "CONFIG_KPROBE_EVENTS"},
    [FEATURE_FENTRY] = {"fentry and fexit", try_fentry,
                        "CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS and CONFIG_DEBUG_INFO_BTF"},
    [FEATURE_CPU_CLOCK] = {"the cpu-clock timer", try_cpu_clock, "CONFIG_PERF_EVENTS"},
};

bool kernel_has(enum kernel_feature feature)
{
    /* There is one kernel, whatever the number of sessions. Two threads may both try it. */
    static _Atomic signed char answers[FEATURE_COUNT];

    if (answers[feature] == 0)
        answers[feature] = features[feature].try() ? 1 : -1;
    return answers[feature] > 0;
}

bool kernel_require(enum kernel_feature feature, struct error *error)
{
    if (kernel_has(feature))
        return true;
    if (!kernel_check_privileges(error))
        return false;
    error_set(error, "this kernel does not offer %s", features[feature].name);
    return error_fix(error, "It takes a kernel with %s.", features[feature].needs);
}

const char *kernel_feature_name(enum kernel_feature feature)
{
    return features[feature].name;
}

int kernel_event_source(const char *name)
{
    return (int)procfs_number("", -1, "/sys/bus/event_source/devices/%s/type", name);
}

bool kernel_has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

/* NULL if none is missing. */
static const char *missing_capabilities(void)
{
    bool has_bpf = kernel_has_capability(CAP_BPF);
    bool has_perfmon = kernel_has_capability(CAP_PERFMON);

    if (kernel_has_capability(CAP_SYS_ADMIN) || (has_bpf && has_perfmon))
        return NULL;
    return has_bpf ? "CAP_PERFMON" : has_perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
}

static const char capabilities_fix[] =
    "Run it as root (sudo), or with the capabilities cap_bpf, cap_perfmon, cap_sys_ptrace and "
    "cap_sys_admin.\nA container needs --privileged, or --cap-add for each of those.";

bool kernel_check_privileges(struct error *error)
{
    const char *missing = missing_capabilities();

    if (!missing)
        return true;
    error_set(error, "tracing needs privileges that this process lacks: %s", missing);
    return error_fix(error, "%s", capabilities_fix);
}

bool kernel_explain_refusal(struct error *error)
{
    if (error->number != EPERM && error->number != EACCES)
        return false;
    if (missing_capabilities())
        return error_fix(error, "%s is missing. %s", missing_capabilities(), capabilities_fix);
    if (procfs_has("[confidentiality]", "/sys/kernel/security/lockdown"))
        return error_fix(error, "The kernel is locked down. Boot with lockdown=integrity.");
    if (procfs_has(" ", "/proc/self/uid_map") && !procfs_has("4294967295", "/proc/self/uid_map"))
        return error_fix(error, "Capabilities within a user namespace don't allow tracing. Run it "
                                "on the host, or in a container that is not rootless.");
    if (!kernel_has_capability(CAP_SYS_ADMIN))
        return error_fix(error, "CAP_SYS_ADMIN is missing. %s", capabilities_fix);
    return error_fix(error, "A seccomp filter or a security module may forbid it. A container "
                            "needs --privileged.");
}
