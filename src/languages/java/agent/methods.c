/*
 * Methods are wanted by name, and a Method is only ever touched while the JVM hands us its class.
 * So tracing keeps no class loaded, and follows one that is loaded again or redefined.
 */
#include "languages/java/agent/methods.h"

#include <sys/mman.h>

#include "languages/java/agent/interpreter.h"
#include "languages/java/agent/natives.h"

struct methods methods;

/* The place of a name's index, which holds 0 if the name is unknown. */
static uint32_t *find_index(uint64_t hash)
{
    for (uint32_t slot = methods_first_slot(hash);; slot = methods_next_slot(slot)) {
        uint32_t *index = &methods.by_hash[slot];

        if (*index == 0 || methods.traced[*index].hash == hash)
            return index;
    }
}

static uint8_t *filter_byte(uint64_t class_hash)
{
    return &methods.class_filter[class_hash / 8 % sizeof(methods.class_filter)];
}

void methods_want(unsigned session, const struct java_method_request *request)
{
    uint32_t *index = find_index(request->hash);

    if (*index == 0) {
        if (methods.last_index + 1 == 1 << METHOD_INDEX_BITS) {
            count_loss(1U << session, JAVA_LOSS_METHOD);
            return;
        }
        *index = ++methods.last_index;
    }

    struct traced *traced = &methods.traced[*index];

    *filter_byte(request->class_hash) |= 1 << request->class_hash % 8;
    traced->hash = request->hash;
    traced->interests[session] = request->interest;
    if (request->interest.uses & (JAVA_USE_VALUES | JAVA_USE_KEY))
        traced->signature = request->signature;
    __atomic_or_fetch(&traced->roots, request->roots, __ATOMIC_RELEASE);
    traced->wanted |= 1 << session;
}

void methods_activate(unsigned session)
{
    for_each_traced(traced) {
        if (traced->wanted & 1 << session) {
            traced->is_installed = true;
            traced->installed_roots = traced->roots;
            __atomic_or_fetch(&traced->active, 1 << session, __ATOMIC_RELEASE);
        }
    }
}

void methods_withdraw(unsigned session)
{
    for_each_traced(traced) {
        traced->wanted &= ~(1 << session);
        traced->active &= ~(1 << session);
        if (!traced->wanted)
            traced->roots = 0;
    }
}

/* A reader that is still about sees zeros, which mean that nothing is wanted. */
void methods_clear(void)
{
    madvise(&methods, sizeof(methods), MADV_DONTNEED);
    if (methods.last_index != 0) /* the JVM's memory is locked */
        __builtin_memset(&methods, 0, sizeof(methods));
}

/* Index 0 leaves a slot that another Method may take. False if the table is full. */
static bool set_index(const struct method *method, uint32_t index)
{
    uint64_t *vacant = NULL;
    uint64_t *place;

    for (uint32_t slot = methods_first_slot((uintptr_t)method);; slot = methods_next_slot(slot)) {
        place = &methods.slots[slot];
        if (*place == 0 || *place >> METHOD_INDEX_BITS == (uintptr_t)method)
            break;
        if (!vacant && *place % (1 << METHOD_INDEX_BITS) == 0)
            vacant = place;
    }
    if (*place == 0 && vacant)
        place = vacant;
    if (*place == 0) {
        if (methods.used_slots >= (1 << METHOD_SLOT_BITS) / 4 * 3)
            return false;
        methods.used_slots++;
    }
    __atomic_store_n(place, (uintptr_t)method << METHOD_INDEX_BITS | index, __ATOMIC_RELEASE);
    return true;
}

void methods_forget(const struct method *method)
{
    if (methods_find(method) != methods.traced)
        set_index(method, 0);
}

static uint64_t hash_symbol(uint64_t hash, const struct symbol *symbol)
{
    return java_hash(hash, symbol_text(symbol), symbol_length(symbol));
}

static void update_method(struct method *method, uint32_t index)
{
    struct traced *traced = &methods.traced[index];
    bool is_native = method_is(method, JAVA_ACCESS_NATIVE);

    if (!traced->wanted) {
        if (is_native)
            natives_restore(method);
        else
            interpreter_restore_method(method);
        return;
    }
    if (set_index(method, index) &&
        (is_native ? natives_divert(method) : interpreter_divert_method(method)))
        return;
    methods_forget(method);
    if (traced->is_changing || traced->active)
        count_loss(traced->wanted, JAVA_LOSS_METHOD);
}

void methods_update_class(struct klass *klass, void (*visit_changing)(const struct method *))
{
    uint64_t class_hash = hash_symbol(JAVA_HASH_START, class_name(klass));

    if (!(*filter_byte(class_hash) & 1 << class_hash % 8))
        return;
    for (int i = 0; i < array_length(class_methods(klass)); i++) {
        struct method *method = array_at(class_methods(klass), i);
        uint64_t hash = hash_symbol(class_hash, method_name(method));
        uint32_t index = *find_index(hash_symbol(hash, method_signature(method)));

        if (index == 0 || !method_entry(method) || method_is(method, JAVA_ACCESS_ABSTRACT))
            continue;
        update_method(method, index);
        if (visit_changing && methods.traced[index].is_changing)
            visit_changing(method);
    }
}
