/* See class_entries.h. */
#include "languages/java/frames/class_entries.h"

#include "languages/java/abi/names.h"
#include "languages/java/abi/stack.h"
#include "languages/java/hotspot/classes.h"
#include "languages/java/hotspot/threads.h"

#define LOCKS "java.util.concurrent.locks."

static const char *read_class_name(const struct hotspot *vm, uint64_t class, struct arena *arena)
{
    char spelled[JAVA_NAME_BYTES] = "[unknown class]";
    struct text symbol = {0};
    struct text array = {0};

    if (hotspot_read_symbol(vm, hotspot_pointer(vm, class + vm->layout.class_name), &symbol)) {
        const char *descriptor = symbol.bytes;

        if (descriptor[0] != '[' || !java_next_parameter(&descriptor, &array))
            java_spell_class(symbol.bytes, symbol.length, spelled);
    }

    const char *name = arena_string(arena, array.length > 0 ? array.bytes : spelled);

    text_close(&symbol);
    text_close(&array);
    return name;
}

static void add_group(const char *name, struct stack_frames *out)
{
    vector_push(out, (struct stack_frame){STACK_GROUP, .function = name});
}

void java_name_class_entry(const struct hotspot *vm, const struct stack_entry *entry,
                           struct arena *arena, struct stack_frames *out)
{
    const char *class = read_class_name(vm, entry->address, arena);
    pid_t owner = (pid_t)(entry->detail >> JAVA_MARK_OWNER_SHIFT);
    bool is_ownable = glob_matches(LOCKS "Reentrant*Sync", class);

    if (entry->extra == JAVA_CLASS_ALLOCATED) {
        add_group(class, out);
        return;
    }
    if (entry->extra == JAVA_CLASS_OF_BLOCKER && !is_ownable) {
        if (!string_equals(class, LOCKS "StampedLock"))
            return;
        owner = 0;
    }
    if (owner) {
        struct table names = {0};

        java_read_thread_names(vm, owner, arena, &names);

        const char *name = table_get(&names, &owner, sizeof(owner));

        add_group(name ? arena_format(arena, "held by %s", name)
                       : arena_format(arena, "held by thread %d", owner),
                  out);
        table_close(&names);
    }
    add_group(arena_format(arena, "lock %s", class), out);
}
