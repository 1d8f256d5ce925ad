/* Some are known by name, and the rest by how the interpreter enters them. */
#include "languages/java/provider/untraceable.h"

static const struct {
    const char *class;
    const char *method;
    const char *reason;
} special_methods[] = {
    {"java.lang.Object", "<init>", "the JVM leaves it by a path of its own"},
    {"java.lang.VirtualThread", "mount", "it begins and ends as different threads"},
    {"java.lang.VirtualThread", "unmount", "it begins and ends as different threads"},
    {"jdk.internal.vm.Continuation", "doYield", "it switches stacks"},
    {"jdk.internal.vm.Continuation", "enterSpecial", "it switches stacks"},
};

static bool is_signature_polymorphic(const struct java_method *method)
{
    const unsigned marks = JAVA_ACCESS_NATIVE | JAVA_ACCESS_VARARGS;

    return (method->access & marks) == marks &&
           string_starts_with(method->owner->name, "java.lang.invoke.");
}

/* An entry outside the code cache is an agent's, or that of a method that is not linked yet. */
static bool has_shortcut(const struct hotspot *vm, const struct java_method *method)
{
    uint64_t entries[JAVA_ENTRY_KINDS];
    uint64_t start;
    uint64_t end;

    if (!string_starts_with(method->owner->name, "java."))
        return false;
    hotspot_code_bounds(vm, &start, &end);
    if (method->entry < start || method->entry >= end ||
        !process_read(vm->process, hotspot_symbol(vm, "_ZN19AbstractInterpreter12_entry_tableE"),
                      entries, sizeof(entries)))
        return false;
    for (size_t i = 0; i < JAVA_ENTRY_KINDS; i++)
        if (entries[i] == method->entry)
            return i >= JAVA_ENTRY_EMPTY && i >= hotspot_entry_kinds(vm);
    return true;
}

const char *java_why_untraceable(const struct hotspot *vm, const struct java_method *method)
{
    for (size_t i = 0; i < COUNT_OF(special_methods); i++)
        if (string_equals(special_methods[i].method, method->name) &&
            string_equals(special_methods[i].class, method->owner->name))
            return special_methods[i].reason;
    if (is_signature_polymorphic(method))
        return "the JVM replaces each call of it with other code";
    if (has_shortcut(vm, method))
        return "the JVM runs it as a few instructions, without a call";
    return NULL;
}
