/* What happens when a traced method is entered or left. */
#pragma once

#include "languages/java/agent/values.h"

/* Compiled code calls these in place of SharedRuntime::dtrace_method_entry and _exit. */
typedef void compiled_probe(struct java_thread *thread, struct method *method);
compiled_probe calls_compiled_entry, calls_compiled_return, calls_compiled_unwind;

/* The same, just after C2's code has captured values. */
compiled_probe calls_captured_entry, calls_captured_return, calls_captured_unwind;

/* For C1's stubs. `registers` are words and then reals, and `result` is one of each. */
void calls_c1_entry(struct java_thread *thread, struct method *method, void *frame,
                    const uint64_t *registers, const uint64_t *stack);
void calls_c1_return(struct java_thread *thread, struct method *method, void *frame,
                     const uint64_t *result);
void calls_c1_unwind(struct java_thread *thread, struct method *method, uint64_t exception);

/* For the interpreter's stubs. */
void calls_interpreted_entry(struct java_thread *thread, struct method *method, uint64_t return_pc,
                             uint64_t caller_sp, uint64_t caller_fp, const uint64_t *arguments);
void calls_interpreted_exit(struct java_thread *thread, void *frame, uint64_t bytecode,
                            bool is_unwinding, const uint64_t *word, const uint64_t *real);

/* For a caller that pairs entries with exits itself. */
void calls_report_entry(struct open_call *call, const struct java_caller *caller,
                        const struct call_values *values);
void calls_report_exit(const struct open_call *call, bool is_unwinding,
                       const struct java_caller *caller, const struct call_values *values);
