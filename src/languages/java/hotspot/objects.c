/* See objects.h. Where a field has had several names, a JVM has only one of them. */
#include "languages/java/hotspot/objects.h"

#include <stdio.h>

enum {
    HANDLES_RELEASE = 16,
    COLOURS_RELEASE = 21,
};

static uint64_t place_of(const struct hotspot *vm, const char *name)
{
    uint64_t place;

    hotspot_field(vm, name, &place);
    return place;
}

static uint32_t in_thread(const struct hotspot *vm, const char *field)
{
    char own[64];

    snprintf(own, sizeof(own), "JavaThread::%s", field);
    return place_of(vm, own) ?: place_of(vm, own + sizeof("Java") - 1);
}

/* `part` is the base or the shift of the compressed pointers that `owner` and `group` describe. */
static uint64_t read_compression(const struct hotspot *vm, const char *owner, const char *group,
                                 const char *part, size_t size)
{
    char names[3][64];
    uint64_t value = 0;

    snprintf(names[0], sizeof(*names), "%s::%s", owner, part);
    snprintf(names[1], sizeof(*names), "%s::%s.%s", owner, group, part);
    snprintf(names[2], sizeof(*names), "Universe::%s.%s", group, part);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        value |= hotspot_read_field(vm, 0, names[i], size);
    return value;
}

static enum java_references kind_of_references(const struct hotspot *vm)
{
    if (hotspot_flag(vm, "UseZGC", false) && vm->release >= COLOURS_RELEASE &&
        hotspot_flag(vm, "ZGenerational", true))
        return JAVA_REFERENCES_COLOURED;
    return hotspot_flag(vm, "UseCompressedOops", false) ? JAVA_REFERENCES_COMPRESSED
                                                        : JAVA_REFERENCES_PLAIN;
}

static enum java_header kind_of_header(const struct hotspot *vm)
{
    if (hotspot_flag(vm, "UseCompactObjectHeaders", false))
        return JAVA_HEADER_COMPACT;
    return hotspot_flag(vm, "UseCompressedClassPointers", true) ? JAVA_HEADER_COMPRESSED
                                                                : JAVA_HEADER_PLAIN;
}

uint32_t java_known_offset(const struct hotspot *vm, const char *symbol)
{
    return hotspot_number(vm, hotspot_symbol(vm, symbol), sizeof(uint32_t));
}

struct java_objects java_describe_objects(const struct hotspot *vm)
{
    uint64_t list = place_of(vm, "ThreadsSMRSupport::_java_thread_list");
    uint32_t locks = in_thread(vm, "_lock_stack");

    return (struct java_objects){
        .heap_base = read_compression(vm, "CompressedOops", "_narrow_oop", "_base", 8),
        .class_base = read_compression(vm, "CompressedKlassPointers", "_narrow_klass", "_base", 8),
        .heap_shift = read_compression(vm, "CompressedOops", "_narrow_oop", "_shift", 4),
        .class_shift =
            read_compression(vm, "CompressedKlassPointers", "_narrow_klass", "_shift", 4),
        .references = kind_of_references(vm),
        .header = kind_of_header(vm),
        .has_handles = vm->release >= HANDLES_RELEASE,
        .threads = list ?: place_of(vm, "Threads::_thread_list"),
        .list_length = place_of(vm, "ThreadsList::_length"),
        .list_threads = place_of(vm, "ThreadsList::_threads"),
        .thread_next = list ? 0 : in_thread(vm, "_next"),
        .thread_stack_base = in_thread(vm, "_stack_base"),
        .thread_stack_size = in_thread(vm, "_stack_size"),
        .thread_system = in_thread(vm, "_osthread"),
        .thread_monitor = in_thread(vm, "_current_pending_monitor"),
        .thread_owner_id = in_thread(vm, "_monitor_owner_id"),
        .thread_locks_top = locks ? locks + place_of(vm, "LockStack::_top") : 0,
        .thread_locks = locks ? locks + place_of(vm, "LockStack::_base[0]") : 0,
        .system_tid = place_of(vm, "OSThread::_thread_id"),
        .monitor_object = place_of(vm, "ObjectMonitor::_object"),
        .monitor_owner = place_of(vm, "ObjectMonitor::_owner"),
        .park_blocker = java_known_offset(vm, "_ZN16java_lang_Thread20_park_blocker_offsetE"),
        .native_thread = java_known_offset(vm, "_ZN16java_lang_Thread13_eetop_offsetE"),
        .lock_owner = java_known_offset(
            vm, "_ZN54java_util_concurrent_locks_AbstractOwnableSynchronizer13_owner_offsetE"),
    };
}
