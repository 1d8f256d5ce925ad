/*
 * The usual way is the VM's interrupt flag, which leads to the agent's hook. With the JIT it does
 * not: compiled code calls the hook that PHP had when it started. Worse, a loop of the function JIT
 * that sees the flag goes on in the interpreter without the variables that it kept in registers. So
 * there sonde calls the agent itself, once it has stopped the process where PHP's tables are whole.
 */
#include "languages/php/provider/prompt.h"

#include <errno.h>
#include <sys/syscall.h>

#include "arch/thread.h"
#include "base/clock.h"
#include "inject/remote.h"
#include "languages/php/abi/protocol.h"
#include "languages/php/provider/obstacles.h"
#include "languages/php/provider/pool.h"
#include "languages/php/zend/tables.h"

enum {
    STOP_LIMIT = 40,
    NAP_NS = 2 * NS_PER_MS,
    IN_SHUTDOWN = 1, /* in the flags that follow `active` */
};

static bool interrupt(const struct php_runtime *runtime, struct stopped *stopped,
                      struct error *error)
{
    const uint8_t is_due = true;
    struct php_threads threads = php_runtime_threads(runtime);
    bool ok = true;

    vector_for_each(thread, &threads)
        if (ok && php_tables_thread_is_busy(runtime, thread))
            ok = stopped_write(stopped, thread->executor + runtime->layout->vm_interrupt, &is_due,
                               sizeof(is_due), error);
    vector_close(&threads);
    return ok;
}

static bool read_at(const struct php_runtime *runtime, const void *address, void *out, size_t size)
{
    return process_read(runtime->process, (uintptr_t)address, out, size);
}

/* The opcode that has called the running function, if that is a built-in; or -1. */
static int find_call_of_built_in(const struct php_runtime *runtime)
{
    const char *executor = (const char *)runtime->places.globals.executor;
    struct zend_frame *running, frame;
    struct zend_opline opline;
    uint8_t type;

    if (!read_at(runtime, executor + runtime->layout->current_execute_data, &running,
                 sizeof(void *)) ||
        !read_at(runtime, running, &frame, sizeof(frame)) ||
        !read_at(runtime, frame.function, &type, sizeof(type)) || type != FUNCTION_BUILT_IN)
        return -1;
    return read_at(runtime, frame.previous, &frame, sizeof(frame)) &&
                   read_at(runtime, frame.opline, &opline, sizeof(opline))
               ? opline.opcode
               : 0;
}

/* A table that grows is half moved in these. */
static bool has_changed_memory(const struct stopped_thread *thread)
{
    struct thread_registers registers;
    struct system_call call;
    int64_t result;

    return thread_get_registers(thread->tid, &registers) &&
           thread_get_ended_call(&registers, &call, &result) &&
           (call.number == SYS_mmap || call.number == SYS_munmap || call.number == SYS_mremap ||
            call.number == SYS_brk || call.number == SYS_madvise || call.number == SYS_mprotect ||
            call.number == SYS_prctl);
}

/* The VM's own code and the JIT's leave every change of a table to functions that they call. */
static bool runs_php_code(const struct php_runtime *runtime, uint64_t pc)
{
    const struct symbol *vm = elf_find_export(runtime->module->elf, "execute_ex");

    vector_for_each(mapping, &runtime->process->mappings)
        if (pc >= mapping->start && pc < mapping->end && php_obstacles_is_cache(mapping))
            return true;
    return vm && pc - runtime->module->bias - vm->address < vm->size;
}

static bool has_whole_tables(const struct php_runtime *runtime, const struct stopped *stopped)
{
    const char *executor = (const char *)runtime->places.globals.executor;
    uint8_t flags;

    if (!read_at(runtime, executor + runtime->layout->active + 1, &flags, sizeof(flags)))
        return false;
    vector_for_each(thread, &stopped->threads)
        if (thread->tid == runtime->process->pid)
            return thread->in_system_call
                       ? !(flags & IN_SHUTDOWN) && find_call_of_built_in(runtime) >= 0 &&
                             !has_changed_memory(thread)
                       : runs_php_code(runtime, thread->pc);
    return false;
}

/* Just after a built-in nothing is in a register. From 8.4 on, compiled code carries on there. */
static bool can_leave_compiled_code(const struct php_runtime *runtime, enum php_jit jit)
{
    int opcode = find_call_of_built_in(runtime);

    if (jit == PHP_JIT_TRACES && php_obstacles_has_sound_traces(runtime))
        return true;
    return runtime->layout->api < PHP_API_8_4 &&
           (opcode == OPCODE_DO_ICALL || opcode == OPCODE_DO_FCALL ||
            opcode == OPCODE_DO_FCALL_BY_NAME);
}

struct prompting {
    const struct agent *agent;
    struct php_runtime runtime;
    enum php_jit jit;
    enum php_prompt_result result;
};

static bool prompt_stopped(struct prompting *prompting, struct stopped *stopped,
                           struct error *error)
{
    const struct php_runtime *runtime = &prompting->runtime;
    uint64_t base = agent_find(prompting->agent, stopped->process);
    uint64_t result = PHP_PROMPT_LATER;

    prompting->result = PHP_PROMPT_DONE;
    if (!runtime->module->is_mapped || !base || !php_tables_request_is_running(runtime))
        return true;
    if (prompting->jit == PHP_JIT_NONE)
        return interrupt(runtime, stopped, error);
    if (!runtime->places.thread_table &&
        !remote_call(stopped, base + agent_symbol(prompting->agent, "php_agent_prompt"),
                     REMOTE_ARGUMENTS(has_whole_tables(runtime, stopped)), &result, error))
        return false;
    prompting->result = (uint32_t)result;
    if (prompting->result != PHP_PROMPT_STAYS_COMPILED ||
        !can_leave_compiled_code(runtime, prompting->jit))
        return true;
    prompting->result = PHP_PROMPT_DONE;
    return interrupt(runtime, stopped, error);
}

static bool prompt_member(struct prompting *prompting, struct process *process, struct error *error)
{
    bool ok = true;

    prompting->result = PHP_PROMPT_DONE;
    if (!php_runtime_open(&prompting->runtime, process, error) ||
        !php_tables_request_is_running(&prompting->runtime))
        return true;
    prompting->jit = php_obstacles_read_jit(&prompting->runtime);

    int limit = prompting->runtime.places.thread_table ? 1 : STOP_LIMIT;

    for (int i = 0; ok && i < limit && (i == 0 || prompting->result == PHP_PROMPT_LATER); i++) {
        struct stopped stopped;

        if (i > 0)
            clock_sleep_ns(NAP_NS);
        ok = stopped_open(&stopped, process, error) && prompt_stopped(prompting, &stopped, error);
        stopped_close(&stopped);
    }
    if (!ok)
        prompting->result = PHP_PROMPT_DONE;
    return ok || process_has_gone(process, error);
}

bool php_prompt_pool(const struct php_runtime *target, const struct agent *agent,
                     const struct notifier *notifier, struct error *error)
{
    struct php_members members = {0};
    struct prompting prompting = {agent};
    unsigned counts[PHP_PROMPT_RESULTS] = {0};
    bool ok = php_pool_list(target, false, &members, error);

    for (size_t i = 0; ok && i < members.count; i++) {
        ok = prompt_member(&prompting, members.items[i].process, error);
        counts[prompting.result % PHP_PROMPT_RESULTS]++;
    }
    vector_close(&members);
    if (counts[PHP_PROMPT_LATER] > 0)
        notice(notifier,
               "PHP's JIT left no safe moment to begin in %u running request(s), which may go "
               "unseen; later requests are traced",
               counts[PHP_PROMPT_LATER]);
    if (counts[PHP_PROMPT_STAYS_COMPILED] > 0)
        notice(notifier,
               "%u running request(s) can't safely be taken out of PHP's compiled code; calls that "
               "it makes before it leaves the present loop or function may fire no probe",
               counts[PHP_PROMPT_STAYS_COMPILED]);
    return ok;
}
