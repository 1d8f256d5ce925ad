/* What can be seen of one process. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stdio.h>

#include "base/file.h"
#include "base/kernel_features.h"
#include "base/procfs.h"
#include "commands/doctor/doctor.h"
#include "elf/debug_info.h"
#include "elf/runtime_tables.h"
#include "heap/trackers/native/allocators.h"
#include "languages/language.h"
#include "process/process.h"

static const char not_native[] = "it is not a 64-bit program for this processor";
static const char native_fix[] = "Try a 64-bit build of it.";

static void check_symbols(struct checkup *checkup, const struct module *program)
{
    struct symbols symbols = elf_symbols(program->elf);
    size_t described = elf_functions(program->elf).count;
    size_t named = 0;
    const char *fix =
        arena_format(&checkup->arena, "Install its debug package (-dbgsym on Debian): build id %s.",
                     elf_build_id(program->elf));
    bool is_stripped = true;
    bool has_own_tables = elf_code_tables(program->elf).reader != NULL;

    for (size_t i = 0; i < symbols.count; i++) {
        named += symbols.items[i].kind == SYMBOL_FUNCTION;
        is_stripped &=
            symbols.items[i].is_exported || (symbols.items[i].is_from_tables && !has_own_tables);
    }
    checkup_add(checkup, "function names", is_stripped ? VERDICT_LIMITED : VERDICT_OK,
                is_stripped ? fix : NULL, "%zu in %s%s", named, program->name,
                is_stripped ? ", which is stripped of all but its exports" : "");
    if (debug_info_handle(program->elf))
        checkup_add(checkup, "lines and types", VERDICT_OK, NULL, "%s", "");
    else
        checkup_add(checkup, "lines and types", VERDICT_LIMITED, has_own_tables ? NULL : fix, "%s",
                    has_own_tables ? "source lines from its runtime's tables, but no typed args[]"
                                   : "no source lines in stacks, and no typed args[]");
    if (!elf_is_native(program->elf))
        checkup_add(checkup, "stacks", VERDICT_LIMITED, native_fix, "cut short, as %s", not_native);
    else if (has_own_tables)
        checkup_add(checkup, "stacks", VERDICT_OK, NULL, "unwind rules from its runtime's tables");
    else if (described > 0)
        checkup_add(checkup, "stacks", VERDICT_OK, NULL, "unwind rules for %zu functions",
                    described);
    else
        checkup_add(checkup, "stacks", VERDICT_LIMITED, "Build with -fasynchronous-unwind-tables.",
                    "no .eh_frame, so they are whole only with frame pointers");
}

static bool can_write_memory(const struct process *process)
{
    char path[64];

    snprintf(path, sizeof(path), "%s/mem", process->memory_directory);

    int fd = open(path, O_RDWR | O_CLOEXEC);
    bool is_open = fd >= 0;

    file_close(&fd);
    return is_open;
}

static void check_agents(struct checkup *checkup, const struct process *process)
{
    const char *subject = "agents and fastprobes";
    long tracer = (long)procfs_number("\nTracerPid:", 0, "%s/status", process->directory);
    long scope = (long)procfs_number("", 0, "/proc/sys/kernel/yama/ptrace_scope");
    uint64_t seccomp = procfs_number("\nSeccomp:", 0, "%s/status", process->memory_directory);

    if (!elf_is_native(process->executable->elf))
        checkup_add(checkup, subject, VERDICT_LIMITED, native_fix, "%s", not_native);
    else if (tracer)
        checkup_add(checkup, subject, VERDICT_LIMITED, "Detach that debugger first.",
                    "pid %ld is already tracing it with ptrace", tracer);
    else if (scope >= 3)
        checkup_add(checkup, subject, VERDICT_LIMITED, "Only a reboot can lower that setting.",
                    "kernel.yama.ptrace_scope is 3, which forbids ptrace");
    else if (scope > 0 && !kernel_has_capability(CAP_SYS_PTRACE))
        checkup_add(checkup, subject, VERDICT_LIMITED, "Run as root, or add cap_sys_ptrace.",
                    "kernel.yama.ptrace_scope is %ld", scope);
    else if (!can_write_memory(process))
        checkup_add(checkup, subject, VERDICT_LIMITED,
                    "Run as root, or add cap_sys_ptrace and cap_dac_override.",
                    "its memory can't be written");
    else if (seccomp == SECCOMP_MODE_STRICT)
        checkup_add(checkup, subject, VERDICT_LIMITED, NULL, "it is in seccomp's strict mode");
    else if (seccomp && !kernel_has_capability(CAP_SYS_ADMIN))
        checkup_add(checkup, subject, VERDICT_LIMITED, "Run as root, or add cap_sys_admin.",
                    "its seccomp filter can't be read");
    else
        checkup_add(checkup, subject, VERDICT_OK, NULL, "%s",
                    process_has_seccomp(process)
                        ? "if its seccomp filter allows: sonde asks before each system call"
                        : "");
}

static void check_allocator(struct checkup *checkup, const struct process *process)
{
    struct allocators allocators = {0};
    struct error error;

    if (allocators_check(&allocators, process, &error))
        checkup_add(checkup, "leaks", VERDICT_OK, NULL, "%s", "");
    else
        checkup_add_error(checkup, "leaks", VERDICT_LIMITED, &error);
    allocators_close(&allocators);
}

static void check_probes(struct checkup *checkup, struct session *session,
                         const struct process *process)
{
    for_each_language(language)
        if (language->provider && language->recognize(process))
            checkup_probes(checkup, session,
                           arena_format(&checkup->arena, "%s provider", language->provider->name),
                           language->sample_probes);
}

void checkup_process(struct checkup *checkup, pid_t pid)
{
    const struct session_settings settings = {
        .pids = {&pid, 1}, .is_listing = true, .notifier = checkup->notifier};
    struct error error;
    struct session *session = session_open(&settings, &error);
    struct process *process =
        session ? processes_get(session_host(session)->processes, pid, &error) : NULL;

    checkup->section = arena_format(&checkup->arena, "process %d", pid);
    if (!process) {
        checkup_add_error(checkup, "reading it", VERDICT_BLOCKED, &error);
    } else if (!process->executable) {
        checkup_add(checkup, "reading it", VERDICT_LIMITED, "Use the kernel's providers.",
                    "%s is a kernel thread", process->name);
    } else {
        checkup_add(checkup, "reading it", VERDICT_OK, NULL, "%s, of user %u%s",
                    process->executable->path, process->uid,
                    process->namespace_pid == pid ? "" : ", in a pid namespace");
        check_symbols(checkup, process->executable);
        check_agents(checkup, process);
        check_allocator(checkup, process);
        check_probes(checkup, session, process);
    }
    session_close(session);
}
