/*
 * The agent relies on private parts of HotSpot, so it runs only in releases that we test, and only
 * if this build has each function, called in the way that we expect. Names are matched by their
 * start, as parameter lists differ between releases.
 */
#include "languages/java/attach/plan.h"

#include <stddef.h>
#include <string.h>

#include "arch/references.h"
#include "base/macros.h"
#include "languages/java/attach/value_plan.h"

enum {
    MOST_OPERATION_SLOTS = 16,
    VTABLE_HEADER_BYTES = 16,
    /* After a vtable and an id, in every tested release. JDK 25 no longer describes it. */
    COMPILER_METADATA_OFFSET = 16,
    DISPATCH_TABLE_BYTES = JAVA_RETURN_STUBS / 6 * 256 * 8,
};

static const unsigned tested_releases[] = {8, 11, 17, 21, 25};

/* A row applies from one release to another. 0 means no limit. */
struct releases {
    unsigned first;
    unsigned last;
};

struct candidates {
    VECTOR_OF(const struct symbol *);
};

#define PROBE_ENTRY "_ZN13SharedRuntime19dtrace_method_entryE"
#define PROBE_EXIT "_ZN13SharedRuntime18dtrace_method_exitE"
#define MAKE_PROBE "_ZN8GraphKit29make_dtrace_method_entry_exitE"
#define MARK_ALL "_ZN9CodeCache36mark_all_nmethods_for_deoptimizationE"

static const struct hook_row {
    const char *function;
    const char *within; /* only references in this function, or all if NULL */
    struct releases releases;
    unsigned last_split; /* up to this release, the callers of its clones need no hook */
} hook_rows[JAVA_HOOKS] = {
    [JAVA_HOOK_COMPILATION_FLAGS] = {"_ZN5ciEnv18cache_dtrace_flagsE"},
    [JAVA_HOOK_C1_COMPILE] = {"_ZN11CompilationC1E"},
    [JAVA_HOOK_C1_INLINE] = {"_ZN12GraphBuilder10try_inlineE"},
    [JAVA_HOOK_C1_ENTRY] = {PROBE_ENTRY, "_ZN12LIRGenerator7do_BaseE"},
    [JAVA_HOOK_C1_RETURN] = {PROBE_EXIT, "_ZN12LIRGenerator9do_ReturnE"},
    [JAVA_HOOK_C1_UNWIND] = {PROBE_EXIT, "_ZN13LIR_Assembler19emit_unwind_handlerE"},
    [JAVA_HOOK_C2_PARSE] = {"_ZN5ParseC1E"},
    [JAVA_HOOK_C2_CALL] = {"_ZN7Compile14call_generatorE"},
    [JAVA_HOOK_C2_INTRINSIC] = {"_ZN7Compile14find_intrinsicE"},
    [JAVA_HOOK_C2_UNWIND] = {MAKE_PROBE, "_ZN5Parse8do_exitsE"},
    [JAVA_HOOK_C2_PROBE] = {"_ZN8GraphKit17make_runtime_callE", MAKE_PROBE},
    [JAVA_HOOK_C2_KILL_LOCALS] = {"_ZN8GraphKit16kill_dead_localsE", MAKE_PROBE},
    [JAVA_HOOK_INSTALL_CODE] = {"_ZN5ciEnv15register_methodE", NULL, {0, 11}},
    /* JDK 8 links an archived method early, by a clone, and then again like any other. */
    [JAVA_HOOK_LINK_METHOD] = {"_ZN6Method11link_methodE", .last_split = 8},
    [JAVA_HOOK_BIND_NATIVE] = {"_ZN6Method19set_native_functionE"},
    [JAVA_HOOK_REGISTER_NATIVE] = {"_ZN6Method15register_nativeE", NULL, {17}},
    [JAVA_HOOK_SAFEPOINT] = {"_ZN8VMThread7executeE", "WB_ForceSafepoint"},
    [JAVA_HOOK_MARK] = {"_ZN14CompiledMethod23mark_for_deoptimizationEb", MARK_ALL, {17, 17}},
    [JAVA_HOOK_MARK_IN_SCOPE] = {"_ZN19DeoptimizationScope4markE", MARK_ALL, {21}},
    [JAVA_HOOK_MARK_ALL] = {MARK_ALL, "WB_DeoptimizeAll", {0, 11}},
    [JAVA_HOOK_C1_FRAME] = {"_ZN17C1_MacroAssembler11build_frameE"},
    [JAVA_HOOK_C1_OPERATION] = {"_ZN13LIR_Assembler8emit_op0E"},
    [JAVA_HOOK_C1_RETURN_CODE] = {"_ZN13LIR_Assembler9return_opE"},
    [JAVA_HOOK_C1_UNWIND_CODE] = {"_ZN13LIR_Assembler19emit_unwind_handlerE"},
    [JAVA_HOOK_C2_RETURN] = {"_ZN5Parse14return_currentE"},
    [JAVA_HOOK_C2_EXCEPTION] = {"_ZN8GraphKit19use_exception_stateE", "_ZN5Parse8do_exitsE"},
    [JAVA_HOOK_IN_VM] = {"_ZN10JNIHandles11handle_typeE", "jni_GetObjectRefType", {11}},
};

static const struct symbol_row {
    size_t place;
    const char *name;
    struct releases releases;
} symbol_rows[] = {
#define AT(member) offsetof(struct java_symbols, member)
    {AT(force_safepoint), "WB_ForceSafepoint"},
    {AT(deoptimize_all), "WB_DeoptimizeAll"},
    {AT(current_thread), "JVM_CurrentThread"},
    {AT(for_each_class), "_ZN20ClassLoaderDataGraph10classes_doEPFvP5KlassE"},
    {AT(fail_compilation), "_ZN5ciEnv14record_failureEPKc", {0, 11}},
    {AT(lock), "_ZN7Monitor4lockEv", {0, 11}},
    {AT(unlock), "_ZN7Monitor6unlockEv", {0, 11}},
    {AT(lock), "_ZN5Mutex4lockEv", {17}},
    {AT(unlock), "_ZN5Mutex6unlockEv", {17}},
    {AT(wait), "_ZN7Monitor4waitE"},
    {AT(idle_monitor), "BeforeExit_lock"},
    {AT(unbound_native), "throw_unsatisfied_link_error"},
    {AT(virtual_thread), "_ZNK10JavaThread7vthreadEv", {21}},
    {AT(platform_thread), "_ZNK10JavaThread9threadObjEv", {21}},
    {AT(thread_id_offset), "_ZN16java_lang_Thread11_tid_offsetE", {21}},
    {AT(phase), "_ZN12JvmtiEnvBase6_phaseE"},
    {AT(marking_age), "JVM_MaxObjectInspectionAge"},
    {AT(options), "_ZN9Arguments15_jvm_args_arrayE"},
    {AT(option_count), "_ZN9Arguments13_num_jvm_argsE"},
    {AT(redefinitions), "_ZN11JvmtiExport19_redefinition_countE", {17}},
    {AT(records_dependencies), "_ZN11JvmtiExport31_can_hotswap_or_post_breakpointE"},
    {AT(has_all_dependencies), "_ZN11JvmtiExport30_all_dependencies_are_recordedE"},
    {AT(describes_every_instruction), "DebugNonSafepoints"},
    {AT(interpreter_entries), "_ZN19AbstractInterpreter12_entry_tableE"},
    {AT(archived_entries), "_ZN19AbstractInterpreter16_cds_entry_tableE", {11, 11}},
    {AT(compilations), "_ZN13CompileBroker15_compilation_idE"},
    {AT(largest_inlined), "FreqInlineSize"},
    {AT(interprets), "UseInterpreter"},
    {AT(bytecode_lengths), "_ZN9Bytecodes8_lengthsE"},
    {AT(bytecode_length), "_ZN9Bytecodes17special_length_atE"},
    {AT(standard_bytecodes), "_ZN9Bytecodes10_java_codeE"},
    {AT(for_each_blob), "_ZN9CodeCache8blobs_doEPFvP8CodeBlobE", {0, 11}},
    {AT(code_lock), "CodeCache_lock", {0, 11}},
    {AT(lock_in_place), "_ZN7Monitor28lock_without_safepoint_checkEv", {0, 11}},
    {AT(normal_dispatch), "_ZN19TemplateInterpreter13_normal_tableE"},
    {AT(active_dispatch), "_ZN19TemplateInterpreter13_active_tableE"},
    {AT(interpreter_unwind), "_ZN19TemplateInterpreter24_remove_activation_entryE"},
#undef AT
};

/* Options under which calls would be missed or seen twice. */
static const struct {
    const char *flag;
    const char *reason;
} forbidden_flags[] = {
    {"UseJVMCICompiler", "compiles with Graal, which has no method probes"},
    {"UseAOT", "may run code that was compiled ahead of time"},
    {"DTraceMethodProbes", "already has a probe in every method"},
    {"ExtendedDTraceProbes", "already has a probe in every method"},
};

static bool applies(struct releases releases, const struct hotspot *vm)
{
    return vm->release >= releases.first && (releases.last == 0 || vm->release <= releases.last);
}

static bool is_tested(unsigned release)
{
    for (size_t i = 0; i < COUNT_OF(tested_releases); i++)
        if (tested_releases[i] == release)
            return true;
    return false;
}

static bool is_known_build(const struct hotspot *vm, struct error *error)
{
    pid_t pid = vm->process->pid;

    if (!is_tested(vm->release)) {
        error_set(error, "process %d runs JDK %u, which sonde cannot trace safely", pid,
                  vm->release);
        return error_fix(error, "The java provider works on JDK 8, 11, 17, 21 and 25.");
    }
    if (!hotspot_symbol(vm, "DTraceMethodProbes")) {
        error_set(error, "the libjvm.so of process %d has no symbol table", pid);
        return error_fix(error, "Install the JDK's debug symbols, or use a build that keeps them.");
    }
    return true;
}

bool jvm_plan_is_possible(const struct hotspot *vm, struct error *error)
{
    pid_t pid = vm->process->pid;

    if (!is_known_build(vm, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(forbidden_flags); i++) {
        if (hotspot_flag(vm, forbidden_flags[i].flag, false)) {
            error_set(error, "process %d runs with -XX:+%s, so it %s", pid, forbidden_flags[i].flag,
                      forbidden_flags[i].reason);
            return error_fix(error, "Restart it with -XX:-%s.", forbidden_flags[i].flag);
        }
    }
    return true;
}

static bool refuse_build(const struct hotspot *vm, const char *problem, const char *name,
                         struct error *error)
{
    error_set(error, "cannot trace process %d safely: in its build of JDK %u, %s %s",
              vm->process->pid, vm->release, name, problem);
    return error_fix(error, "Use a release build of OpenJDK with both C1 and C2.");
}

/* A name that is not mangled must be whole. GCC's parts and clones of a function add ".suffix". */
static const char *match_name(const char *name, const char *wanted)
{
    size_t length = strlen(wanted);

    if (strncmp(name, wanted, length) != 0)
        return NULL;
    if (!string_starts_with(wanted, "_Z") && name[length] != '\0' && name[length] != '.')
        return NULL;
    return name + length + strcspn(name + length, ".");
}

/* No row's name is shorter than this start. */
static uint64_t start_of(const char *name)
{
    uint64_t start = 0;

    memcpy(&start, name, strnlen(name, sizeof(start)));
    return start;
}

/* Few of libjvm's symbols start like any row, and each row is sought among those. */
static void gather_candidates(const struct hotspot *vm, struct candidates *out)
{
    struct symbols symbols = elf_symbols(vm->library->elf);
    uint64_t starts[COUNT_OF(symbol_rows) + JAVA_HOOKS];

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        starts[i] =
            start_of(i < JAVA_HOOKS ? hook_rows[i].function : symbol_rows[i - JAVA_HOOKS].name);
    for (const struct symbol *at = symbols.items; at < symbols.items + symbols.count; at++) {
        uint64_t start = start_of(at->name);
        bool is_candidate = false;

        for (size_t i = 0; i < COUNT_OF(starts); i++)
            is_candidate |= starts[i] == start;
        if (is_candidate)
            vector_push(out, at);
    }
}

/* A clone is a copy that some callers use instead, and that a hook would not see. */
static const struct symbol *find_symbol(const struct candidates *symbols, const char *wanted,
                                        bool *has_clone)
{
    const struct symbol *found = NULL;

    *has_clone = false;
    vector_for_each(at, symbols) {
        const char *suffix = match_name((*at)->name, wanted);

        if (suffix && suffix[0] == '\0')
            found = *at;
        else if (suffix && !strstr(suffix, ".cold") && !strstr(suffix, ".localalias"))
            *has_clone = true;
    }
    return found;
}

static bool find_symbols(const struct hotspot *vm, const struct candidates *symbols,
                         struct java_symbols *out, struct error *error)
{
    bool has_clone;

    for (const struct symbol_row *row = symbol_rows; row < symbol_rows + COUNT_OF(symbol_rows);
         row++) {
        if (!applies(row->releases, vm))
            continue;

        const struct symbol *symbol = find_symbol(symbols, row->name, &has_clone);

        if (!symbol)
            return refuse_build(vm, "is missing", row->name, error);
        if (strstr(row->name, "_normal_table") && symbol->size != DISPATCH_TABLE_BYTES)
            return refuse_build(vm, "has an unknown shape", row->name, error);
        *(uint64_t *)((char *)out + row->place) = vm->library->bias + symbol->address;
    }
    return true;
}

static bool find_hooked(const struct hotspot *vm, const struct candidates *symbols,
                        uint64_t addresses[JAVA_HOOKS], unsigned count, struct error *error)
{
    for (unsigned hook = 0; hook < count; hook++) {
        const struct hook_row *row = &hook_rows[hook];
        bool has_clone;

        if (!applies(row->releases, vm))
            continue;

        const struct symbol *symbol = find_symbol(symbols, row->function, &has_clone);

        if (!symbol)
            return refuse_build(vm, "is missing", row->function, error);
        if (has_clone && !row->within && vm->release > row->last_split)
            return refuse_build(vm, "has been split", row->function, error);
        addresses[hook] = symbol->address;
    }
    return true;
}

static bool is_hooked_reference(struct elf_file *elf, const struct hook_row *row,
                                struct reference reference)
{
    const struct symbol *function = elf_symbol_at(elf, reference.operand);
    size_t available = 0;

    if (!function || (row->within && !match_name(function->name, row->within)))
        return false;

    const uint8_t *bytes = elf_bytes_at(elf, function->address, &available);

    return bytes &&
           reference_is_real(reference, bytes, MIN(available, function->size), function->address);
}

static bool plan_hook(const struct hotspot *vm, unsigned hook, uint64_t target,
                      const struct references *candidates, struct java_plan *plan,
                      struct error *error)
{
    const struct hook_row *row = &hook_rows[hook];
    unsigned earlier = plan->reference_count;

    vector_for_each(candidate, candidates) {
        if (candidate->target != target || !is_hooked_reference(vm->library->elf, row, *candidate))
            continue;
        if (plan->reference_count == JAVA_MAX_REFERENCES)
            return refuse_build(vm, "has too many callers", row->function, error);
        plan->references[plan->reference_count++] =
            (struct java_reference){vm->library->bias + candidate->operand, hook};
    }
    plan->originals[hook] = vm->library->bias + target;
    return plan->reference_count > earlier ||
           refuse_build(vm, "has been inlined", row->function, error);
}

static bool plan_hooks(const struct hotspot *vm, const struct candidates *symbols, unsigned count,
                       struct java_plan *plan, struct error *error)
{
    uint64_t targets[JAVA_HOOKS] = {0};
    struct references candidates = {0};
    struct elf_section code;
    bool is_planned = find_hooked(vm, symbols, targets, count, error);

    if (is_planned && elf_find_section(vm->library->elf, ".text", &code) && code.bytes)
        references_scan(code.bytes, code.size, code.address, targets, JAVA_HOOKS, &candidates);
    for (unsigned hook = 0; is_planned && hook < JAVA_HOOKS; hook++)
        if (targets[hook])
            is_planned = plan_hook(vm, hook, targets[hook], &candidates, plan, error);
    vector_close(&candidates);
    return is_planned;
}

static bool find_operation_slot(const struct hotspot *vm, struct java_plan *plan,
                                struct error *error)
{
    uint64_t slots = hotspot_symbol(vm, "_ZTV17VM_ForceSafepoint") + VTABLE_HEADER_BYTES;
    uint64_t own = hotspot_symbol(vm, "_ZN17VM_ForceSafepoint4doitEv");
    uint64_t doit = own ? own : hotspot_symbol(vm, "_ZN17VM_EmptyOperation4doitEv");

    for (unsigned slot = 0; doit && slot < MOST_OPERATION_SLOTS; slot++) {
        if (hotspot_pointer(vm, slots + slot * sizeof(uint64_t)) == doit) {
            plan->operation_slot = slot;
            return true;
        }
    }
    return refuse_build(vm, "has an unknown shape", "VM_ForceSafepoint", error);
}

static bool plan_with_or_without_values(const struct hotspot *vm, const struct candidates *symbols,
                                        struct java_plan *plan, struct error *error)
{
    struct java_plan without = *plan;

    if (jvm_value_plan_make(vm, &plan->values) && plan_hooks(vm, symbols, JAVA_HOOKS, plan, error))
        return true;
    *plan = without;
    return plan_hooks(vm, symbols, JAVA_HOOK_C1_FRAME, plan, error);
}

bool jvm_plan_make(const struct hotspot *vm, struct java_plan *plan, struct error *error)
{
    *plan = (struct java_plan){
        .release = vm->release, .entry_kinds = hotspot_entry_kinds(vm), .layout = vm->layout};
    if (plan->layout.compiler_metadata == JAVA_ABSENT)
        plan->layout.compiler_metadata = COMPILER_METADATA_OFFSET;
    if (!jvm_plan_is_possible(vm, error))
        return false;

    struct candidates symbols = {0};

    gather_candidates(vm, &symbols);

    bool is_made = find_symbols(vm, &symbols, &plan->symbols, error) &&
                   plan_with_or_without_values(vm, &symbols, plan, error) &&
                   find_operation_slot(vm, plan, error);

    vector_close(&symbols);
    return is_made;
}

bool jvm_plan_sampling(const struct hotspot *vm, struct java_sampling_plan *plan,
                       struct error *error)
{
    *plan = (struct java_sampling_plan){
        .old_g1_flag = vm->release <= JAVA_LAST_OLD_RELEASE ? hotspot_symbol(vm, "UseG1GC") : 0};
    if (!is_known_build(vm, error))
        return false;

    struct candidates symbols = {0};

    gather_candidates(vm, &symbols);

    bool is_found = find_symbols(vm, &symbols, &plan->symbols, error);

    vector_close(&symbols);
    if (!is_found)
        return false;
    return (hotspot_field(vm, "Universe::_collectedHeap", &plan->heap_variable) &&
            hotspot_field(vm, "CollectedHeap::_total_collections", &plan->collections_offset)) ||
           refuse_build(vm, "has an unknown shape", "CollectedHeap", error);
}
