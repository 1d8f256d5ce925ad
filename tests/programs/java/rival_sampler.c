/* Another profiler, as far as taking the JVM's one sampler of allocations. It needs no JDK. */
#include <stdint.h>

enum {
    GET_ENVIRONMENT = 6,
    ADD_CAPABILITIES = 141,
    JVMTI_VERSION_11 = 0x300b0000,
    CAN_SAMPLE = 43,
};

typedef int (*const *functions)(void *, ...);

int Agent_OnAttach(functions *vm, char *options, void *reserved)
{
    uint64_t capabilities[2] = {UINT64_C(1) << CAN_SAMPLE};
    functions *jvmti;

    (void)options;
    (void)reserved;
    return (*vm)[GET_ENVIRONMENT](vm, &jvmti, JVMTI_VERSION_11)
               ?: (*jvmti)[ADD_CAPABILITIES](jvmti, capabilities);
}
