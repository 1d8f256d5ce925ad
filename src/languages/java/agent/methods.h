/* The methods that sessions want, by name, and the JVM's Methods that have those names. */
#pragma once

#include "languages/java/agent/jvm.h"

enum {
    METHOD_INDEX_BITS = 17,
    METHOD_SLOT_BITS = 18,
};

/* `wanted` and `active` are sets of sessions. */
struct traced {
    uint64_t hash;
    uint8_t wanted;
    uint8_t active;    /* calls are reported only once no code without probes is left */
    bool is_installed; /* all of its code has probes */
    bool is_changing;  /* in the commit that is under way */
    struct java_interest interests[JAVA_MAX_SESSIONS];
    uint32_t roots;           /* those of its values that any session has wanted */
    uint32_t installed_roots; /* those that all of its code passes on */
    struct java_signature signature;
};

/* Readers take no lock: a slot holds a Method's address and an index in one word. */
struct methods {
    _Alignas(4096) uint64_t slots[1 << METHOD_SLOT_BITS];
    uint32_t by_hash[1 << METHOD_SLOT_BITS];
    uint8_t class_filter[1 << 13];                /* a bit for the hash of each wanted class */
    struct traced traced[1 << METHOD_INDEX_BITS]; /* the first is never wanted */
    uint32_t last_index;
    uint32_t used_slots;
};

extern struct methods methods __attribute__((visibility("hidden")));

#define for_each_traced(item)                         \
    for (struct traced * (item) = methods.traced + 1; \
         (item) <= methods.traced + methods.last_index; (item)++)

static inline uint32_t methods_first_slot(uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - METHOD_SLOT_BITS);
}

static inline uint32_t methods_next_slot(uint32_t slot)
{
    return (slot + 1) % (1 << METHOD_SLOT_BITS);
}

/* Never NULL: an unknown method is one that nobody wants. */
static inline struct traced *methods_find(const struct method *method)
{
    for (uint32_t slot = methods_first_slot((uintptr_t)method);; slot = methods_next_slot(slot)) {
        uint64_t word = __atomic_load_n(&methods.slots[slot], __ATOMIC_ACQUIRE);

        if (word == 0 || word >> METHOD_INDEX_BITS == (uintptr_t)method)
            return &methods.traced[word % (1 << METHOD_INDEX_BITS)];
    }
}

/* These need the agent's lock. */
void methods_want(unsigned session, const struct java_method_request *request);
void methods_activate(unsigned session);
void methods_withdraw(unsigned session);
void methods_clear(void);

/* For a new Method, which may have the address of one that was unloaded. */
void methods_forget(const struct method *method);

/* Diverts the class's wanted methods, and restores its others. The caller is in the VM. */
void methods_update_class(struct klass *klass, void (*visit_changing)(const struct method *));
