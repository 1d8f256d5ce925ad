/*
 * One row for each folder of src/languages, which defines NAME_language (languages/language.h) and
 * NAME_stack_step (stacks/walk.h). A frame, or a name as typed, is offered to them in this order.
 */
#pragma once

// clang-format off
#define FOR_EACH_LANGUAGE(row) \
    row(go, GO)                \
    row(php, PHP)              \
    row(java, JAVA)            \
    row(python, PYTHON)

/* Those whose files have tables that stripping leaves (elf/runtime_tables.h). */
#define FOR_EACH_LANGUAGE_WITH_TABLES(row) \
    row(go, GO)                            \
    row(php, PHP)

/* Those that compile to files of machine code (providers/pid/convention.h). */
#define FOR_EACH_COMPILED_LANGUAGE(row) \
    row(go, GO)

/* Those whose runtime has USDT probes that need more than a uprobe (providers/usdt/needs.h). */
#define FOR_EACH_LANGUAGE_WITH_NOTES(row) \
    row(java, JAVA)                       \
    row(python, PYTHON)

/* Those that define NAME_logical_thread (bpf/routine.h). */
#define FOR_EACH_LANGUAGE_WITH_THREADS(row) \
    row(go, GO)

/*
 * Those that define NAME_request_uri and NAME_request_start, which tell of the current thread's
 * request with no agent (abi/thread_view.h).
 */
#define FOR_EACH_LANGUAGE_WITH_REQUESTS(row) \
    row(php, PHP)

/* Those that define NAME_push_lock and NAME_push_class (stacks/walk.h). */
#define FOR_EACH_LANGUAGE_WITH_OBJECTS(row) \
    row(java, JAVA)
// clang-format on
