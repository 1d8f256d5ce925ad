/* See waits.h. */
#include "languages/java/waits.h"

#include "languages/java/hotspot/hotspot.h"

#define LOCKS "java.util.concurrent.locks."

const struct wait_rule java_wait_rules[] = {
    {"SafepointSynchronize::block*", WAIT_SAFEPOINT},
    {"SafepointMechanism::*", WAIT_SAFEPOINT},
    {"VMThread::execute*", WAIT_SAFEPOINT}, /* in the thread that asked for the pause */
    {"MemAllocator::*", WAIT_SAFEPOINT},    /* for a collector to make room */
    {"JVM_GC*", WAIT_SAFEPOINT},
    {"GCLocker::*", WAIT_SAFEPOINT},
    {"ObjectMonitor::[Ee]nter*", WAIT_LOCK},
    {"ObjectMonitor::[Rr]eenter*", WAIT_LOCK},
    {LOCKS "Reentrant*Lock*.lock*", WAIT_LOCK},
    {LOCKS "Reentrant*Lock*.tryLock*", WAIT_LOCK},
    {LOCKS "StampedLock.acquire*", WAIT_LOCK},
    {"java.lang.VirtualThread.park*", WAIT_PARKED},
    {0},
};

/* An object that does not fit in its thread's buffer stands for all that the next one will hold. */
const struct allocation_probe java_allocation_probes[] = {
    {"libjvm.so:_ZN11AllocTracer*send_allocation_in_new_tlab*HeapWord*", "arg0", "arg2"},
    {"libjvm.so:_ZN11AllocTracer*send_allocation_outside_tlab*HeapWord*", "arg0", "arg2"},
    {0},
};

const char *java_parks_in(const struct process *process)
{
    const struct module *library = hotspot_find_library(process);

    /* A JVM that is only starting may turn out to have virtual threads. */
    return !library || elf_find_export(library->elf, "JVM_VirtualThreadMount")
               ? "java$target:java.lang.VirtualThread:park*"
               : NULL;
}

static bool is_on(const struct module *library, const char *flag, bool otherwise)
{
    char value;

    return process_read(library->process, module_find_symbol(library, flag), &value, sizeof(value))
               ? value != 0
               : otherwise;
}

const char *java_sampling_caveat(const struct process *process)
{
    const struct module *library = hotspot_find_library(process);

    if (!library || hotspot_describes_all_code(library) || !is_on(library, "UseCompiler", true))
        return NULL;
    return "Java's self time may belong to an inlined callee or a nearby line: this JVM records "
           "places only at safepoints. Add --exact, or start it with "
           "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.";
}
