/*
 * No function of libjvm is moved or overwritten: the instructions that name it, which sonde has
 * found with a disassembler, are made to name a hook instead.
 */
#include "languages/java/agent/hooks.h"

#include <errno.h>

#include "languages/java/agent/captures.h"
#include "languages/java/agent/commit.h"
#include "languages/java/agent/compilers.h"
#include "languages/java/agent/linking.h"
#include "languages/java/agent/machine.h"
#include "languages/java/agent/natives.h"

static void *const hooks[JAVA_HOOKS] = {
    [JAVA_HOOK_COMPILATION_FLAGS] = (void *)compilers_hook_flags,
    [JAVA_HOOK_C1_COMPILE] = (void *)compilers_hook_c1_compile,
    [JAVA_HOOK_C1_INLINE] = (void *)compilers_hook_c1_inline,
    [JAVA_HOOK_C1_ENTRY] = (void *)calls_compiled_entry,
    [JAVA_HOOK_C1_RETURN] = (void *)calls_compiled_return,
    [JAVA_HOOK_C1_UNWIND] = java_c1_unwind_stub,
    [JAVA_HOOK_C2_PARSE] = (void *)compilers_hook_c2_parse,
    [JAVA_HOOK_C2_CALL] = (void *)compilers_hook_c2_call,
    [JAVA_HOOK_C2_INTRINSIC] = (void *)compilers_hook_c2_intrinsic,
    [JAVA_HOOK_C2_UNWIND] = (void *)compilers_hook_c2_unwind,
    [JAVA_HOOK_C2_PROBE] = (void *)compilers_hook_c2_probe,
    [JAVA_HOOK_C2_KILL_LOCALS] = (void *)compilers_hook_c2_kill_locals,
    [JAVA_HOOK_INSTALL_CODE] = (void *)compilers_hook_install,
    [JAVA_HOOK_LINK_METHOD] = (void *)linking_hook,
    [JAVA_HOOK_BIND_NATIVE] = (void *)natives_hook_bind,
    [JAVA_HOOK_REGISTER_NATIVE] = (void *)natives_hook_register,
    [JAVA_HOOK_SAFEPOINT] = (void *)commit_hook_safepoint,
    [JAVA_HOOK_MARK] = (void *)commit_hook_mark,
    [JAVA_HOOK_MARK_IN_SCOPE] = (void *)commit_hook_mark_in_scope,
    [JAVA_HOOK_MARK_ALL] = (void *)commit_hook_mark_all,
    [JAVA_HOOK_C1_FRAME] = (void *)captures_hook_c1_frame,
    [JAVA_HOOK_C1_OPERATION] = (void *)captures_hook_c1_operation,
    [JAVA_HOOK_C1_RETURN_CODE] = (void *)captures_hook_c1_return,
    [JAVA_HOOK_C1_UNWIND_CODE] = (void *)compilers_hook_c1_unwind_code,
    [JAVA_HOOK_C2_RETURN] = (void *)captures_hook_c2_return,
    [JAVA_HOOK_C2_EXCEPTION] = (void *)captures_hook_c2_exception,
    [JAVA_HOOK_IN_VM] = (void *)natives_hook_in_vm,
};

static void *detours[JAVA_HOOKS];
static bool described_every_instruction;

static bool is_code_pristine(void)
{
    for (unsigned i = 0; i < agent.plan.reference_count; i++) {
        const struct java_reference *reference = &agent.plan.references[i];

        if (machine_reference_target(reference->address) != agent.plan.originals[reference->hook])
            return false;
    }
    return true;
}

static bool make_detours(void)
{
    for (unsigned hook = 0; hook < JAVA_HOOKS; hook++)
        if (agent.plan.originals[hook] && !detours[hook] &&
            !(detours[hook] = machine_make_detour(agent.plan.originals[hook], hooks[hook])))
            return false;
    return true;
}

static void restore_references(unsigned count)
{
    while (count-- > 0) {
        const struct java_reference *reference = &agent.plan.references[count];

        machine_redirect(reference->address, agent.plan.originals[reference->hook]);
    }
}

static bool redirect_references(void)
{
    for (unsigned i = 0; i < agent.plan.reference_count; i++) {
        const struct java_reference *reference = &agent.plan.references[i];

        if (!machine_redirect(reference->address, (uintptr_t)detours[reference->hook])) {
            int cause = errno;

            restore_references(i);
            errno = cause;
            return false;
        }
    }
    return true;
}

bool hooks_apply(struct java_event *event)
{
    if (!is_code_pristine()) {
        event->refusal = JAVA_REFUSAL_CHANGED;
        return false;
    }
    compilers_start();
    errno = EAGAIN;
    if (!threads_start() || !make_detours() || !redirect_references()) {
        event->refusal = JAVA_REFUSAL_SYSTEM;
        event->error_number = errno;
        return false;
    }
    /* Without this, a stack at a probe in C2's code would not say what is inlined there. */
    described_every_instruction = JVM_VARIABLE(bool, describes_every_instruction);
    JVM_VARIABLE(bool, describes_every_instruction) = true;
    agent.is_hooked = true;
    return true;
}

void hooks_remove(void)
{
    restore_references(agent.plan.reference_count);
    JVM_VARIABLE(bool, describes_every_instruction) = described_every_instruction;
    agent.is_hooked = false;
}
