/* What these privileges and this kernel allow. */
#include <linux/capability.h>
#include <sys/utsname.h>

#include "base/kernel_features.h"
#include "base/namespace.h"
#include "base/units.h"
#include "commands/doctor/doctor.h"
#include "providers/uprobe/measure.h"

static const struct {
    const char *name;
    int number;
    const char *without;
} capabilities[] = {
    {"cap_sys_ptrace", CAP_SYS_PTRACE, "other users' processes can't be read, nor agents loaded"},
    {"cap_dac_read_search", CAP_DAC_READ_SEARCH, "files private to other users give no symbols"},
    {"cap_sys_admin", CAP_SYS_ADMIN,
     "no deleted binaries, containers or pinning, and on some kernels no uprobes"},
    {"cap_syslog", CAP_SYSLOG, "kernel stacks have no names"},
    {"cap_dac_override", CAP_DAC_OVERRIDE, "no agents or fastprobes in other users' processes"},
    {"cap_kill", CAP_KILL, "another user's JVM can't be asked to attach"},
    {"cap_setuid", CAP_SETUID, "no java probes in another user's JVM"},
    {"cap_setgid", CAP_SETGID, "no java probes in another group's JVM"},
};

static const struct {
    enum kernel_feature feature;
    enum verdict verdict;
    const char *without;
} features[] = {
    {FEATURE_TRACING, VERDICT_BLOCKED, "no probe can run"},
    {FEATURE_BTF, VERDICT_LIMITED, "no execname, stacks, kernel types or kernel providers"},
    {FEATURE_UPROBES, VERDICT_LIMITED, "no pid, USDT, java or php probes"},
    {FEATURE_UPROBE_MULTI_PID, VERDICT_LIMITED, "many probes attach and detach slowly"},
    {FEATURE_SLEEPABLE_UPROBES, VERDICT_LIMITED, "copyinstr() faults on pages not yet touched"},
    {FEATURE_CPU_CLOCK, VERDICT_LIMITED, "no profile or tick probes"},
    {FEATURE_FENTRY, VERDICT_LIMITED, "fbt needs kprobes"},
    {FEATURE_KPROBES, VERDICT_LIMITED, "fbt needs fentry"},
};

static const struct {
    const char *name;
    const char *sample;
} kernel_providers[] = {
    {"syscall", "syscall:::"}, {"profile", "profile:::"}, {"proc", "proc:::"},
    {"sched", "sched:::"},     {"io", "io:::"},           {"sdt", "sdt:::"},
    {"fbt", "fbt:::entry"},
};

static bool check_privileges(struct checkup *checkup)
{
    struct error error;
    bool can_trace = kernel_check_privileges(&error);

    checkup->section = "privileges";
    if (can_trace)
        checkup_add(checkup, "cap_bpf and cap_perfmon", VERDICT_OK, NULL, "%s", "");
    else
        checkup_add_error(checkup, "cap_bpf and cap_perfmon", VERDICT_BLOCKED, &error);
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        bool has = kernel_has_capability(capabilities[i].number);

        checkup_add(checkup, capabilities[i].name, has ? VERDICT_OK : VERDICT_LIMITED,
                    has ? NULL : "Run as root, or add this capability.", "%s",
                    has ? "" : capabilities[i].without);
    }
    if (namespace_of_pids())
        checkup_add(checkup, "pid namespace", VERDICT_LIMITED,
                    "To see them, run on the host or with --pid=host.",
                    "processes outside it have the pid 0");
    return can_trace;
}

static void check_features(struct checkup *checkup)
{
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const char *name = kernel_feature_name(features[i].feature);
        struct error error;

        if (kernel_require(features[i].feature, &error))
            checkup_add(checkup, name, VERDICT_OK, NULL, "%s", "");
        else
            checkup_add(checkup, name, features[i].verdict, error.fix, "%s", features[i].without);
    }
}

static void check_costs(struct checkup *checkup, struct session *session)
{
    uint64_t emulated_ns = uprobe_measure_ns(session_host(session), true);
    uint64_t stepped_ns = uprobe_measure_ns(session_host(session), false);

    if (emulated_ns && stepped_ns)
        checkup_add(checkup, "a uprobe's cost", VERDICT_OK, NULL,
                    "%s, or %s where the kernel must single-step",
                    units_format_duration(emulated_ns).string,
                    units_format_duration(stepped_ns).string);
    else
        checkup_add(checkup, "a uprobe's cost", VERDICT_LIMITED,
                    "Some kernels want cap_sys_admin for uprobes.", "none could be attached");
}

static void check_engine(struct checkup *checkup)
{
    const struct session_settings settings = {.notifier = checkup->notifier};
    const char *script = "#pragma D option quiet\nBEGIN { exit(6 * 7); }";
    struct error error;
    struct session *session = session_open(&settings, &error);

    if (session && session_compile_text(session, script, &error) &&
        session_start(session, NULL, &error) && session_run(session, &error)) {
        checkup_add(checkup, "running a script",
                    session_exit_status(session) == 42 ? VERDICT_OK : VERDICT_BLOCKED, NULL, "%s",
                    "");
        check_costs(checkup, session);
    } else {
        checkup_add_error(checkup, "running a script", VERDICT_BLOCKED, &error);
    }
    session_close(session);
}

static void check_providers(struct checkup *checkup)
{
    const struct session_settings settings = {.is_listing = true, .notifier = checkup->notifier};
    struct error error;
    struct session *session = session_open(&settings, &error);

    checkup->section = "kernel providers";
    for (size_t i = 0; session && i < COUNT_OF(kernel_providers); i++)
        checkup_probes(checkup, session, kernel_providers[i].name, kernel_providers[i].sample);
    if (!session)
        checkup_add_error(checkup, "listing", VERDICT_BLOCKED, &error);
    session_close(session);
}

void checkup_machine(struct checkup *checkup)
{
    struct utsname system = {0};

    /* Without privileges, every feature would look as if the kernel lacked it. */
    if (!check_privileges(checkup))
        return;
    uname(&system);
    checkup->section = arena_format(&checkup->arena, "kernel %s", system.release);
    check_features(checkup);
    check_engine(checkup);
    check_providers(checkup);
}
