/*
 * Interpreted and compiled code both call a native method through the function that it is bound
 * to, so a traced one is bound to a stub. The thread can't change during such a call, so the call
 * is remembered on the C stack.
 */
#include "languages/java/agent/natives.h"

#include "languages/java/agent/interpreter.h"
#include "languages/java/agent/machine.h"
#include "languages/java/agent/objects.h"

enum {
    JNI_LEADING_ARGUMENTS = 2,
    LARGEST_JAVA_THREAD = 8192,
    JNI_EXCEPTION_OCCURRED = 15, /* places in JNI's table of functions */
    JNI_DELETE_LOCAL_REF = 23,
};

/* What a stub stands for. That never changes, as another agent may keep the stub's address. */
struct binding {
    void *function;
    uint64_t hash;
    struct traced *traced; /* valid only while it has this hash */
    unsigned stack_words;
};

_Static_assert(sizeof(struct native_call) <= JAVA_NATIVE_CALL_BYTES, "the stubs reserve less");

typedef void bind_function(struct method *, void *function, bool posts_event);
typedef bool register_function(struct klass *, const struct symbol *, const struct symbol *, void *,
                               struct java_thread *);

static struct binding bindings[JAVA_NATIVE_STUBS];
static unsigned binding_count;
static unsigned reporting_threads;

static void *bound_function(const struct method *method)
{
    return JVM_FIELD(void *, method, method_bytes);
}

static struct binding *binding_of_stub(const void *function)
{
    uintptr_t index = ((uintptr_t)function - (uintptr_t)java_native_stubs) / JAVA_NATIVE_STUB_BYTES;

    return index < binding_count ? &bindings[index] : NULL;
}

/* What to bind the method to in place of `function`. NULL if the stubs have run out. */
static void *wrap(const struct method *method, void *function)
{
    struct traced *traced = methods_find(method);
    struct binding *binding = binding_of_stub(function);

    if (!traced->wanted || !function || function == (void *)agent.plan.symbols.unbound_native)
        return function;
    if (binding)
        function = binding->function;
    for (binding = bindings; binding < bindings + binding_count; binding++)
        if (binding->function == function && binding->hash == traced->hash)
            break;
    if (binding == bindings + JAVA_NATIVE_STUBS)
        return NULL;
    if (binding == bindings + binding_count) {
        unsigned words = JVM_FIELD(uint16_t, method_constants(method), constants_parameter_words);

        *binding = (struct binding){function, traced->hash, traced, words + JNI_LEADING_ARGUMENTS};
        binding_count++;
    }
    binding->traced = traced;
    return java_native_stubs + (binding - bindings) * JAVA_NATIVE_STUB_BYTES;
}

/* The JVM's own function also discards the compiled wrapper, which holds the old address. */
static void rebind(struct method *method, void *function)
{
    ORIGINAL(bind_function, BIND_NATIVE)(method, function, false);
}

bool natives_divert(struct method *method)
{
    void *function = wrap(method, bound_function(method));

    if (!function || !interpreter_builds_frame(method))
        return false;
    rebind(method, function);
    return true;
}

void natives_restore(struct method *method)
{
    const struct binding *binding = binding_of_stub(bound_function(method));

    if (binding)
        rebind(method, binding->function);
}

/* Other agents hear of the real function, and ours wraps whatever they choose. */
void natives_hook_bind(struct method *method, void *function, bool posts_event)
{
    ORIGINAL(bind_function, BIND_NATIVE)(method, function, posts_event);
    pthread_mutex_lock(&agent.lock);
    if (methods_find(method)->wanted && !natives_divert(method))
        count_loss(methods_find(method)->wanted, JAVA_LOSS_METHOD);
    pthread_mutex_unlock(&agent.lock);
}

/* RegisterNatives has its own copy of the code that binds. */
bool natives_hook_register(struct klass *klass, const struct symbol *name,
                           const struct symbol *signature, void *function,
                           struct java_thread *thread)
{
    if (!ORIGINAL(register_function, REGISTER_NATIVE)(klass, name, signature, function, thread))
        return false;
    pthread_mutex_lock(&agent.lock);
    for (; klass; klass = JVM_FIELD(struct klass *, klass, class_super))
        if (JVM_FIELD(int, klass, class_shape) > 0)
            methods_update_class(klass, NULL);
    pthread_mutex_unlock(&agent.lock);
    return true;
}

bool natives_are_reporting(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return __atomic_load_n(&reporting_threads, __ATOMIC_ACQUIRE) != 0;
}

struct native_report {
    struct native_call *call;
    enum java_site site;
    struct java_caller caller;
    struct call_values values;
};

static void send_report(const struct native_report *report, const struct call_values *values)
{
    if (report->site == JAVA_SITE_ENTRY)
        calls_report_entry(&report->call->call, &report->caller, values);
    else
        calls_report_exit(&report->call->call, report->site == JAVA_SITE_UNWIND, &report->caller,
                          values);
}

long natives_hook_in_vm(struct java_thread *java_thread, void *handle)
{
    typedef long original_function(struct java_thread *, void *);
    struct thread *thread = threads_current();
    const struct native_report *report = thread ? thread->native_report : NULL;

    if (!report)
        return ORIGINAL(original_function, IN_VM)(java_thread, handle);
    thread->native_report = NULL;
    send_report(report, &report->values);
    return 0;
}

/*
 * Objects move while a thread is in native code. So for values it enters the VM, by a JNI function
 * that runs no Java code and keeps a pending exception, and reports from there.
 */
static void report(struct native_report *report)
{
    typedef void kind_function(struct jni *, uint64_t handle);
    typedef uint64_t jni_function(struct jni *, uint64_t);
    const struct native_call *call = report->call;
    bool has_values = methods.traced[call->call.index].roots && agent.plan.values.handle_kind;
    struct thread *thread = has_values ? threads_current() : NULL;
    uint64_t exception = 0;

    if (!thread) {
        send_report(report, NULL);
        return;
    }

    jni_function *const *functions = *(jni_function *const **)call->jni;

    if (report->site == JAVA_SITE_UNWIND) {
        exception = functions[JNI_EXCEPTION_OCCURRED](call->jni, 0);
        report->values.words = &exception;
    }
    thread->native_report = report;
    VALUE_PLAN(kind_function, handle_kind)(call->jni, call->handle);
    thread->native_report = NULL;
    if (exception)
        functions[JNI_DELETE_LOCAL_REF](call->jni, exception);
}

static unsigned active_sessions(const struct binding *binding)
{
    const struct traced *traced = binding->traced;

    return traced->hash == binding->hash ? __atomic_load_n(&traced->active, __ATOMIC_ACQUIRE) : 0;
}

struct native_target natives_enter(struct native_call *call, unsigned stub, void *frame,
                                   struct jni *jni, struct java_thread *thread,
                                   const uint64_t *registers)
{
    const struct binding *binding = &bindings[stub];
    struct java_caller caller = machine_caller_of_c_frame(frame);

    *call = (struct native_call){
        .binding = binding, .jni = jni, .handle = registers[1], .thread = thread};
    if (active_sessions(binding)) {
        __atomic_fetch_add(&reporting_threads, 1, __ATOMIC_SEQ_CST);
        call->call.sessions = active_sessions(binding);
        call->call.index = binding->traced - methods.traced;
        call->epoch = agent.epoch;
        report(&(struct native_report){call,
                                       JAVA_SITE_ENTRY,
                                       caller,
                                       {PLACE_JNI, 0, registers, registers + JAVA_WORD_REGISTERS,
                                        (const uint64_t *)caller.sp}});
        __atomic_fetch_sub(&reporting_threads, 1, __ATOMIC_RELEASE);
    }
    return (struct native_target){binding->function, binding->stack_words};
}

/* A JNIEnv is part of its thread. */
static bool is_throwing(const struct native_call *call)
{
    return (uintptr_t)call->jni - (uintptr_t)call->thread < LARGEST_JAVA_THREAD &&
           JVM_FIELD(void *, call->thread, thread_pending_exception);
}

void natives_leave(struct native_call *call, void *frame, const uint64_t *result)
{
    struct java_caller caller = machine_caller_of_c_frame(frame);

    if (!call->call.sessions || !active_sessions(call->binding))
        return;
    __atomic_fetch_add(&reporting_threads, 1, __ATOMIC_SEQ_CST);
    call->call.sessions &= active_sessions(call->binding);
    for_each_session(number, call->call.sessions)
        if (agent.sessions[number].epoch > call->epoch) /* another sonde's by now */
            call->call.sessions &= ~(1U << number);
    report(&(struct native_report){call,
                                   is_throwing(call) ? JAVA_SITE_UNWIND : JAVA_SITE_RETURN,
                                   caller,
                                   {PLACE_JNI_RESULT, 0, result, result + 1}});
    __atomic_fetch_sub(&reporting_threads, 1, __ATOMIC_RELEASE);
}
