/* The native half of Natives.java. It indexes JNI's tables itself, to build without a JDK. */
#include <stdint.h>

enum {
    JNI_VERSION = 0x10006,
    GET_ENVIRONMENT = 6,
    FIND_CLASS = 6,
    THROW_NEW = 14,
    GET_STATIC_METHOD = 113,
    CALL_STATIC_VOID = 141,
    REGISTER_NATIVES = 215,
};

typedef void *(*const *const *interface)(const void *, ...);

#define CALL(table, slot, ...) (*(table))[slot](table, __VA_ARGS__)

double Java_Natives_many(interface jni, void *class, int a, int64_t b, double c, int d, int e,
                         float f, int64_t g, int h, int i)
{
    return jni && class ? a + b + c + d + e + f + g + h + i : 0;
}

static void registered(interface jni, void *class, uint8_t fails)
{
    if (class && fails)
        CALL(jni, THROW_NEW, CALL(jni, FIND_CLASS, "java/lang/IllegalStateException"), "");
}

void Java_Natives_callBack(interface jni, void *class)
{
    CALL(jni, CALL_STATIC_VOID, class, CALL(jni, GET_STATIC_METHOD, class, "calledBack", "()V"));
    __asm__ volatile(""); /* keeps this frame on the stack */
}

int JNI_OnLoad(interface vm)
{
    const void *method[] = {"registered", "(Z)V", (void *)registered};
    interface jni;

    CALL(vm, GET_ENVIRONMENT, &jni, JNI_VERSION);
    CALL(jni, REGISTER_NATIVES, CALL(jni, FIND_CLASS, "Natives"), method, 1);
    return JNI_VERSION;
}

void *Java_Checksums_echo(interface jni, void *receiver, int fails, void *text)
{
    if (receiver && fails)
        CALL(jni, THROW_NEW, CALL(jni, FIND_CLASS, "java/lang/IllegalStateException"), "native");
    return text;
}
