/*
 * C1 and C2 call a probe at each entry and exit of what they compile while DTraceMethodProbes is
 * set, and each compilation has its own copy of that flag. We set the copy only while a traced
 * method is being translated, and have the probes call the agent.
 */
#include "languages/java/agent/compilers.h"

#include <sched.h>
#include <string.h>

#include "languages/java/agent/calls.h"
#include "languages/java/agent/captures.h"
#include "languages/java/agent/pace.h"

enum {
    LARGEST_ENVIRONMENT = 2048,
    UNWRITTEN = 0xff,
    METHOD_ENTRY_BYTECODE = -1,
    NARROW_MEMORY = 16, /* among the flags of a call that C2 makes */
};

typedef void flags_function(char *environment);
typedef void fail_function(long environment, const char *reason);

static size_t flag_offset;
static uint64_t hooking; /* a compilation that began before the hooks has no flag that we know */
static uint64_t commits;
static unsigned installing_threads;
static unsigned traced_translations; /* under way */

/* The flags that a compilation copies end with the method probes and the allocation probes. */
void compilers_start(void)
{
    unsigned char environment[LARGEST_ENVIRONMENT];
    size_t last = sizeof(environment) - 1;

    memset(environment, UNWRITTEN, sizeof(environment));
    ORIGINAL(flags_function, COMPILATION_FLAGS)((char *)environment);
    while (last > 1 && environment[last] == UNWRITTEN)
        last--;
    flag_offset = last - 1;
    hooking++;
}

void compilers_hook_flags(char *environment)
{
    struct thread *thread = threads_current();

    ORIGINAL(flags_function, COMPILATION_FLAGS)(environment);
    pace_note_compiler();
    if (!thread)
        return;
    thread->probes_flag = (bool *)environment + flag_offset;
    thread->hooking = hooking;
    thread->commit = __atomic_load_n(&commits, __ATOMIC_SEQ_CST);
}

static bool is_traced(long compiler_method)
{
    return methods_find(JVM_FIELD(struct method *, compiler_method, compiler_metadata))->wanted;
}

static long call_with_probes(bool has_probes, any_function *function, ANY_PARAMETERS)
{
    const struct thread *thread = threads_current();
    bool unknown = false;
    bool *flag = thread && thread->hooking == hooking ? thread->probes_flag : &unknown;
    bool outer = *flag;

    *flag = has_probes;

    long result = function(ANY_ARGUMENTS);

    *flag = outer;
    return result;
}

/* It is counted before it is found to be traced, so none begins unseen as the last sonde leaves. */
static long translate(long compiler_method, bool is_c1, any_function *function, ANY_PARAMETERS)
{
    if (!is_traced(compiler_method))
        return call_with_probes(false, function, ANY_ARGUMENTS);
    __atomic_fetch_add(&traced_translations, 1, __ATOMIC_SEQ_CST);

    const struct method *method = JVM_FIELD(struct method *, compiler_method, compiler_metadata);
    struct thread *thread = threads_current();
    struct translation unknown;
    struct translation *current = thread ? &thread->translation : &unknown;
    struct translation outer = thread ? *current : (struct translation){0};
    bool has_probes = is_traced(compiler_method);

    *current = (struct translation){method};
    if (has_probes && is_c1 && thread && thread->hooking == hooking) {
        current->calls_stubs = captures_replace_c1_probes(methods_find(method));
        current->starts_in_loop = (int)a4 != METHOD_ENTRY_BYTECODE;
    }

    long result = call_with_probes(has_probes && !current->calls_stubs, function, ANY_ARGUMENTS);

    *current = outer;
    __atomic_fetch_sub(&traced_translations, 1, __ATOMIC_SEQ_CST);
    return result;
}

bool compilers_are_adding_probes(void)
{
    return __atomic_load_n(&traced_translations, __ATOMIC_SEQ_CST) != 0;
}

/* Compilation(this, compiler, environment, method, first_bytecode, ...) */
long compilers_hook_c1_compile(ANY_PARAMETERS)
{
    return translate(a3, true, ORIGINAL(any_function, C1_COMPILE), ANY_ARGUMENTS);
}

/* try_inline(this, callee, ...). C1 has no probe for an exception that leaves an inlined method. */
long compilers_hook_c1_inline(ANY_PARAMETERS)
{
    if (is_traced(a1))
        return false;
    return call_with_probes(false, ORIGINAL(any_function, C1_INLINE), ANY_ARGUMENTS);
}

/* The probe for an exception is C1's own in any case. */
long compilers_hook_c1_unwind_code(ANY_PARAMETERS)
{
    const struct thread *thread = threads_current();
    any_function *original = ORIGINAL(any_function, C1_UNWIND_CODE);

    return thread && thread->translation.calls_stubs
               ? call_with_probes(true, original, ANY_ARGUMENTS)
               : original(ANY_ARGUMENTS);
}

/* Parse(this, caller, method, ...), for the compiled method and for each that is inlined. */
long compilers_hook_c2_parse(ANY_PARAMETERS)
{
    return translate(a2, false, ORIGINAL(any_function, C2_PARSE), ANY_ARGUMENTS);
}

/* C2 inlines nothing while it sees the flag. */
long compilers_hook_c2_call(ANY_PARAMETERS)
{
    return call_with_probes(false, ORIGINAL(any_function, C2_CALL), ANY_ARGUMENTS);
}

/* find_intrinsic(this, callee, ...). An intrinsic would replace the call, probes and all. */
long compilers_hook_c2_intrinsic(ANY_PARAMETERS)
{
    return is_traced(a1) ? 0 : ORIGINAL(any_function, C2_INTRINSIC)(ANY_ARGUMENTS);
}

/* C2 is about to make the probe on a path that an exception takes. */
long compilers_hook_c2_unwind(ANY_PARAMETERS)
{
    struct thread *thread = threads_current();

    if (thread)
        thread->is_unwinding = true;

    long result = ORIGINAL(any_function, C2_UNWIND)(ANY_ARGUMENTS);

    if (thread)
        thread->is_unwinding = false;
    return result;
}

/* make_runtime_call(this, flags, type, function, name, memory_type, ...) */
long compilers_hook_c2_probe(ANY_PARAMETERS)
{
    static compiled_probe *const probes[JAVA_PROBE_KINDS][2] = {
        [JAVA_SITE_ENTRY] = {calls_compiled_entry, calls_captured_entry},
        [JAVA_SITE_RETURN] = {calls_compiled_return, calls_captured_return},
        [JAVA_SITE_UNWIND] = {calls_compiled_unwind, calls_captured_unwind},
    };
    const struct thread *thread = threads_current();
    enum java_site site = (uint64_t)a3 == agent.plan.originals[JAVA_HOOK_C1_ENTRY] ? JAVA_SITE_ENTRY
                          : thread && thread->is_unwinding ? JAVA_SITE_UNWIND
                                                           : JAVA_SITE_RETURN;
    bool has_values = thread && captures_add_c2_calls(thread, a0, site, a5);

    if (has_values)
        a1 &= ~NARROW_MEMORY;
    a3 = (long)probes[site][has_values];
    return ORIGINAL(any_function, C2_PROBE)(ANY_ARGUMENTS);
}

/*
 * Before each probe, C2 drops the locals that are dead at the first bytecode. Where an exception
 * leaves an inlined method, those are the caller's locals, which its handlers need. HotSpot never
 * meets this, as it does not inline beside probes. A probe is a leaf call and records no locals, so
 * nothing need be dropped.
 */
void compilers_hook_c2_kill_locals(void)
{
}

void compilers_invalidate(void)
{
    __atomic_fetch_add(&commits, 1, __ATOMIC_SEQ_CST);
    if (agent.plan.symbols.redefinitions)
        JVM_VARIABLE(uint64_t, redefinitions)++;
}

/* register_method(environment, ...), in a JVM that does not count redefinitions. */
long compilers_hook_install(ANY_PARAMETERS)
{
    const struct thread *thread = threads_current();

    __atomic_fetch_add(&installing_threads, 1, __ATOMIC_SEQ_CST);
    if (!thread || thread->hooking != hooking ||
        thread->commit != __atomic_load_n(&commits, __ATOMIC_SEQ_CST))
        JVM_FUNCTION(fail_function, fail_compilation)(a0, "the traced methods have changed");

    long result = ORIGINAL(any_function, INSTALL_CODE)(ANY_ARGUMENTS);

    __atomic_fetch_sub(&installing_threads, 1, __ATOMIC_SEQ_CST);
    return result;
}

void compilers_wait_for_installs(void)
{
    while (__atomic_load_n(&installing_threads, __ATOMIC_SEQ_CST) != 0)
        sched_yield();
}
