/* What happens when a traced method is entered or left. */
#pragma once

#include "languages/java/agent/methods.h"
#include "languages/java/agent/threads.h"

/* Compiled code calls these in place of SharedRuntime::dtrace_method_entry and _exit. */
void calls_compiled_entry(struct java_thread *thread, struct method *method);
void calls_compiled_return(struct java_thread *thread, struct method *method);
void calls_compiled_unwind(struct java_thread *thread, struct method *method);

/* For the interpreter's stubs. */
void calls_interpreted_entry(struct java_thread *thread, struct method *method, uint64_t return_pc,
                             uint64_t caller_sp, uint64_t caller_fp);
void calls_interpreted_exit(struct java_thread *thread, void *frame, uint64_t bytecode,
                            bool is_unwinding);

/* For a caller that pairs entries with exits itself. */
void calls_report_entry(struct open_call *call, const struct java_caller *caller);
void calls_report_exit(const struct open_call *call, bool is_unwinding,
                       const struct java_caller *caller);
