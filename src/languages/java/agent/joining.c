/*
 * JNI puts a new thread in the program's own group, where one that waits for Thread.activeCount()
 * to fall would wait for sonde. So the thread stays there only to find the JVM's group, its parent.
 */
#include "languages/java/agent/joining.h"

#include "languages/java/agent/jni.h"

enum {
    JNI_VERSION = 0x10006,
};

typedef void *current_thread_function(struct jni *, void *class);

static struct jni *jni;
static void *system_group;

static void attach(void)
{
    struct attach_arguments arguments = {JNI_VERSION, "sonde", system_group};

    if (agent.vm->functions->attach_daemon(agent.vm, &jni, &arguments) != 0)
        jni = NULL;
}

/* NULL for a NULL object, or if the getter fails. */
static void *get_group(void *object, const char *getter)
{
    if (!object)
        return NULL;

    void *class = jni->functions[JNI_GET_OBJECT_CLASS](jni, object);
    void *method =
        jni->functions[JNI_GET_METHOD_ID](jni, class, getter, "()Ljava/lang/ThreadGroup;");
    void *group = method ? jni->functions[JNI_CALL_OBJECT_METHOD](jni, object, method) : NULL;

    jni->functions[JNI_EXCEPTION_CLEAR](jni);
    return group;
}

struct jni *joining_enter(void)
{
    if (jni)
        return jni;
    attach();
    if (jni && !system_group) {
        void *thread = JVM_FUNCTION(current_thread_function, current_thread)(jni, NULL);
        void *parent = get_group(get_group(thread, "getThreadGroup"), "getParent");

        system_group = jni->functions[JNI_NEW_GLOBAL_REF](jni, parent);
        joining_leave();
        attach();
    }
    return jni;
}

void joining_leave(void)
{
    if (jni)
        agent.vm->functions->detach_thread(agent.vm);
    jni = NULL;
}
