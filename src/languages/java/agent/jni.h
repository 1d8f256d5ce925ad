/* As much of JNI and JVMTI as the agent uses, so that it is built without a JDK. */
#pragma once

/* Places in JNI's table of functions. */
enum jni_slot {
    JNI_EXCEPTION_CLEAR = 17,
    JNI_NEW_GLOBAL_REF = 21,
    JNI_IS_SAME_OBJECT = 24,
    JNI_GET_OBJECT_CLASS = 31,
    JNI_GET_METHOD_ID = 33,
    JNI_CALL_OBJECT_METHOD = 34,
    JNI_NEW_WEAK_GLOBAL_REF = 226,
    JNI_DELETE_WEAK_GLOBAL_REF = 227,
};

struct jni {
    void *(*const *functions)(struct jni *, ...);
};

/* JVMTI numbers its functions from 1. */
enum jvmti_slot {
    JVMTI_SET_EVENT_NOTIFICATION_MODE = 2 - 1,
    JVMTI_DEALLOCATE = 47 - 1,
    JVMTI_GET_CLASS_SIGNATURE = 48 - 1,
    JVMTI_GET_STACK_TRACE = 104 - 1,
    JVMTI_SET_EVENT_CALLBACKS = 122 - 1,
    JVMTI_ADD_CAPABILITIES = 142 - 1,
    JVMTI_RELINQUISH_CAPABILITIES = 143 - 1,
    JVMTI_SET_HEAP_SAMPLING_INTERVAL = 156 - 1,
};

/* Each returns 0 or an error. */
struct jvmti {
    int (*const *functions)(struct jvmti *, ...);
};

struct attach_arguments {
    int version;
    const char *name;
    void *group;
};

/* JNI's invocation interface. */
struct java_vm {
    const struct {
        void *unused[5];
        int (*detach_thread)(struct java_vm *);
        int (*get_environment)(struct java_vm *, struct jvmti **, int version);
        int (*attach_daemon)(struct java_vm *, struct jni **, struct attach_arguments *);
    } * functions;
};
