/* Probes in native methods. */
#pragma once

#include "languages/java/agent/calls.h"

/* These need the agent's lock, and a thread in the VM. False if the method can't be traced. */
bool natives_divert(struct method *method);
void natives_restore(struct method *method);

/* Whether a thread is reporting a native call now. No safepoint waits for that. */
bool natives_are_reporting(void);

/* JNIHandles::handle_type, as GetObjectRefType calls it. */
long natives_hook_in_vm(struct java_thread *java_thread, void *handle);

void natives_hook_bind(struct method *method, void *function, bool posts_event);
bool natives_hook_register(struct klass *klass, const struct symbol *name,
                           const struct symbol *signature, void *function,
                           struct java_thread *thread);

/* What a stub keeps on the stack during the call. */
struct native_call {
    const struct binding *binding;
    struct open_call call;
    uint64_t epoch;
    struct jni *jni;
    uint64_t handle;            /* of its class or receiver */
    struct java_thread *thread; /* as Java code left it; other code may have left anything */
};

struct native_target {
    void *function;
    uint64_t stack_words; /* at least as many as its arguments take there */
};

/* For the stubs. `frame` is the stub's own, and `registers` and `result` are as in calls.h. */
struct native_target natives_enter(struct native_call *call, unsigned stub, void *frame,
                                   struct jni *jni, struct java_thread *thread,
                                   const uint64_t *registers);
void natives_leave(struct native_call *call, void *frame, const uint64_t *result);
