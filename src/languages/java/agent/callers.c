/*
 * Until it is asked to record what it inlines, the JIT lists in its code only the methods in which
 * that code can stop. One that is not listed was reached from one that is, by calls in bytecode,
 * through methods that are small enough to inline. We follow those calls backwards. A call is known
 * by its name and signature alone, which covers every override.
 */
#include "languages/java/agent/callers.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MOST_CALLERS = 256,
    CALLER_SLOT_BITS = 10,
    MOST_CALLS = 1 << 20,
    BUCKET_BITS = 16,
    LARGEST_INLINED_UNRUN = 35, /* bytes: the JIT inlines more only of a method that has run */
    CLASS_LINKED = 2,
    POOL_TAGS_START = 4,
};

enum bytecode {
    INVOKE_VIRTUAL = 182,
    INVOKE_INTERFACE = 185,
    INVOKE_DYNAMIC = 186,
    BREAKPOINT = 202,
    INVOKE_HANDLE = 233, /* HotSpot's own */
};

enum pool_tag {
    TAG_METHOD = 10,
    TAG_INTERFACE_METHOD = 11,
    TAG_METHOD_HANDLE = 15,
};

typedef void for_each_class_function(void (*visit)(struct klass *));
typedef int length_function(int bytecode, const uint8_t *at, const uint8_t *end);

struct callee {
    const struct symbol *name;
    const struct symbol *signature;
};

struct call {
    struct callee callee;
    const struct method *caller;
    uint32_t next; /* in its bucket, or 0 */
};

/* Mapped for one search. */
static struct call_index {
    uint32_t count;
    uint32_t buckets[1 << BUCKET_BITS];
    struct call calls[MOST_CALLS];
} * calls;

static struct search {
    enum callers_result result;
    const void *slots[1 << CALLER_SLOT_BITS];
    unsigned count;
    const struct method *to_follow[MOST_CALLERS];
    unsigned to_follow_count;
} search;

static uint64_t spread(uint64_t key, unsigned bits)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static const void **slot_of(const void *method)
{
    uint64_t slot = spread((uintptr_t)method, CALLER_SLOT_BITS);

    while (search.slots[slot] && search.slots[slot] != method)
        slot = (slot + 1) % (1 << CALLER_SLOT_BITS);
    return &search.slots[slot];
}

bool callers_include(const void *method)
{
    return *slot_of(method) != NULL;
}

static unsigned code_bytes(const struct method *method)
{
    return JVM_FIELD(uint16_t, method_constants(method), constants_code_size);
}

static bool can_be_inlined(const struct method *method)
{
    return code_bytes(method) > 0 && code_bytes(method) <= JVM_VARIABLE(long, largest_inlined);
}

static bool starts_with(const struct symbol *symbol, const char *start)
{
    return symbol_length(symbol) >= strlen(start) &&
           memcmp(symbol_text(symbol), start, strlen(start)) == 0;
}

static bool is_of_jdk(const struct method *method)
{
    const struct symbol *name = class_name(method_class(method));

    return starts_with(name, "java/") || starts_with(name, "jdk/") || starts_with(name, "sun/");
}

/* The JVM gives a handle that is called often a method of its own, with the target inlined. */
bool callers_include_handle(const struct method *root)
{
    return search.count > 0 && root &&
           starts_with(class_name(method_class(root)), "java/lang/invoke/LambdaForm$");
}

/* False if there is no room. */
static bool add(const struct method *method, bool follows)
{
    if (callers_include(method))
        return true;
    if (search.count == MOST_CALLERS)
        return false;
    search.count++;
    *slot_of(method) = method;
    if (follows && can_be_inlined(method))
        search.to_follow[search.to_follow_count++] = method;
    return true;
}

void callers_begin(void)
{
    memset(&search, 0, sizeof(search));
}

/* The JDK's own invokedynamic calls the JDK's methods, and the constructors of lambdas. */
void callers_note_changing(const struct method *method)
{
    if (can_be_inlined(method) && (!add(method, true) || is_of_jdk(method)))
        search.result = CALLERS_UNKNOWN;
}

static uint64_t pool_entry(const void *pool, unsigned index)
{
    return (&JVM_FIELD(uint64_t, pool, pool_bytes))[index];
}

static unsigned pool_tag(const void *pool, unsigned index)
{
    return index < JVM_FIELD(unsigned, pool, pool_length)
               ? FIELD(uint8_t, JVM_FIELD(void *, pool, pool_tags), POOL_TAGS_START + index)
               : 0;
}

/* Entries that refer to two others have one index in each half of an int. */
static bool read_callee(const void *pool, unsigned index, struct callee *out)
{
    if (pool_tag(pool, index) != TAG_METHOD && pool_tag(pool, index) != TAG_INTERFACE_METHOD)
        return false;

    uint32_t names = pool_entry(pool, (uint32_t)pool_entry(pool, index) >> 16);

    *out = (struct callee){(void *)pool_entry(pool, names & 0xffff),
                           (void *)pool_entry(pool, names >> 16)};
    return true;
}

#define LOOKUP "(Ljava/lang/invoke/MethodHandles$Lookup;"

/* Those that javac uses: for lambdas, strings, switches and records. */
static bool is_standard_bootstrap(struct callee callee)
{
    static const char *const names[] = {"metafactory", "altMetafactory", "makeConcat", "typeSwitch",
                                        "enumSwitch"};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        if (starts_with(callee.name, names[i]))
            return true;
    return starts_with(callee.signature,
                       LOOKUP "Ljava/lang/String;Ljava/lang/invoke/TypeDescriptor;");
}

/* A dynamic language's, which may link a call to any method. */
static bool has_foreign_bootstrap(const void *pool)
{
    struct callee callee;

    for (unsigned i = 1; i < JVM_FIELD(unsigned, pool, pool_length); i++)
        if (pool_tag(pool, i) == TAG_METHOD_HANDLE &&
            read_callee(pool, (uint32_t)pool_entry(pool, i) >> 16, &callee) &&
            starts_with(callee.signature, LOOKUP) && !is_standard_bootstrap(callee))
            return true;
    return false;
}

static uint32_t *bucket_of(struct callee callee)
{
    return &calls->buckets[spread((uintptr_t)callee.name * 31 + (uintptr_t)callee.signature,
                                  BUCKET_BITS)];
}

/* The operand is the number of an entry in the pool's cache, which starts with the pool's index. */
static bool read_call(const void *pool, const uint8_t *operand, struct callee *out)
{
    const struct java_layout *layout = &agent.plan.layout;
    const void *cache = JVM_FIELD(void *, pool, pool_cache);
    unsigned number = operand[0] | operand[1] << 8;

    return number < (unsigned)array_length(cache) &&
           read_callee(
               pool,
               FIELD(uint16_t, cache, layout->cache_bytes + number * layout->cache_entry_bytes),
               out);
}

/* Returns whether the method may call what its bytecode does not name. */
static bool index_calls(const struct method *method, bool *has_dynamic_call)
{
    const uint8_t *lengths = (const uint8_t *)agent.plan.symbols.bytecode_lengths;
    const int *standard_codes = (const int *)agent.plan.symbols.standard_bytecodes;
    const uint8_t *at = &JVM_FIELD(uint8_t, method_constants(method), constants_bytes);
    const uint8_t *end = at + code_bytes(method);
    bool calls_unnamed = false;

    for (int length; at < end; at += length) {
        struct callee callee;

        if (*at == BREAKPOINT)
            return true;
        length = lengths[*at] & 15 ?: JVM_FUNCTION(length_function, bytecode_length)(*at, at, end);
        if (length <= 0 || length > end - at)
            return true;
        *has_dynamic_call |= *at == INVOKE_DYNAMIC;
        if (standard_codes[*at] < INVOKE_VIRTUAL || standard_codes[*at] > INVOKE_INTERFACE)
            continue;
        if (!read_call(method_pool(method), at + 1, &callee) || calls->count + 1 == MOST_CALLS)
            return true;
        calls_unnamed |= *at == INVOKE_HANDLE && starts_with(callee.name, "invoke");
        calls->calls[++calls->count] = (struct call){callee, method, *bucket_of(callee)};
        *bucket_of(callee) = calls->count;
    }
    return calls_unnamed;
}

static bool may_be_in_compiled_code(const struct method *method)
{
    return method && method_entry(method) &&
           (JVM_FIELD(void *, method, method_counters) ||
            JVM_FIELD(void *, method, method_profile) || !JVM_VARIABLE(bool, interprets) ||
            code_bytes(method) <= LARGEST_INLINED_UNRUN) &&
           JVM_FIELD(void *, method_pool(method), pool_cache);
}

/* Of the JDK's methods, only reflection's can be compiled with a program's handle as a constant. */
static void index_class(struct klass *klass)
{
    if (JVM_FIELD(int, klass, class_shape) <= 0 ||
        JVM_FIELD(uint8_t, klass, class_state) < CLASS_LINKED)
        return;
    for (int i = 0; i < array_length(class_methods(klass)); i++) {
        const struct method *method = array_at(class_methods(klass), i);
        bool has_dynamic_call = false;

        if (!may_be_in_compiled_code(method))
            continue;
        if (!index_calls(method, &has_dynamic_call) &&
            !(has_dynamic_call && has_foreign_bootstrap(method_pool(method))))
            continue;
        if (is_of_jdk(method) && !starts_with(class_name(klass), "jdk/internal/reflect/"))
            continue;
        /* Leave room for the callers that name it, which are the likelier. */
        if (search.count >= MOST_CALLERS / 2 || !add(method, !is_of_jdk(method)))
            search.result = CALLERS_UNKNOWN;
    }
}

/* The nearest come first. */
static bool follow_calls(void)
{
    for (unsigned i = 0; i < search.to_follow_count; i++) {
        struct callee callee = {method_name(search.to_follow[i]),
                                method_signature(search.to_follow[i])};

        for (const struct call *call = &calls->calls[*bucket_of(callee)]; call != calls->calls;
             call = &calls->calls[call->next])
            if (call->callee.name == callee.name && call->callee.signature == callee.signature &&
                !add(call->caller, true))
                return false;
    }
    return true;
}

enum callers_result callers_find(void)
{
    if (search.count == 0)
        return search.result;
    if (agent.plan.layout.cache_entry_bytes == JAVA_ABSENT)
        return CALLERS_UNKNOWN;
    calls = mmap(NULL, sizeof(*calls), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (calls == MAP_FAILED)
        return CALLERS_UNKNOWN;
    JVM_FUNCTION(for_each_class_function, for_each_class)(index_class);
    if (!follow_calls() && search.result == CALLERS_ALL)
        search.result = CALLERS_NEAREST;
    munmap(calls, sizeof(*calls));
    return search.result;
}
