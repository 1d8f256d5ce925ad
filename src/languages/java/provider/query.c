/*
 * Only a method with code can be traced, so every name leads to such methods. A bridge is left out,
 * as it only calls the method that the programmer wrote, and each call would be seen twice.
 */
#include "languages/java/provider/query.h"

#include <string.h>

#include "languages/java/abi/names.h"
#include "languages/java/provider/signature.h"

struct query *query_open(struct arena *arena, const struct pattern *pattern)
{
    struct query *query = ARENA_NEW(arena, struct query);
    const char *parameters = strchr(pattern->function, '(');

    query->class_pattern = arena_string(arena, pattern->module);
    query->method_pattern =
        arena_substring(arena, pattern->function, strcspn(pattern->function, "("));
    query->parameters = parameters ? arena_string(arena, parameters) : NULL;
    return query;
}

bool query_is_exact(const struct query *query)
{
    return !glob_is_pattern(query->class_pattern);
}

bool query_may_grow(const struct query *query)
{
    return !query_is_exact(query) || !query->has_class || query->declarations.count > 0;
}

static bool has_own_code(const struct java_method *method)
{
    return !(method->access & (JAVA_ACCESS_ABSTRACT | JAVA_ACCESS_BRIDGE));
}

static bool is_inherited(const struct java_method *method)
{
    return !(method->access & JAVA_ACCESS_PRIVATE) && method->name[0] != '<';
}

static bool is_virtual(const struct java_method *method)
{
    return is_inherited(method) && !(method->access & JAVA_ACCESS_STATIC);
}

static bool is_interface(const struct java_class *class)
{
    return class->access & JAVA_ACCESS_INTERFACE;
}

static bool has_overload_for(const char *parameters, const struct java_method *method)
{
    vector_for_each(other, &method->owner->methods)
        if (other != method && !(other->access & JAVA_ACCESS_BRIDGE) &&
            string_equals(other->name, method->name) && !signature_equals(other, method) &&
            signature_matches(parameters, other))
            return true;
    return false;
}

/* People write "find()" for a method whatever it takes. */
static bool matches(const struct query *query, const struct java_method *method)
{
    return java_name_matches(query->method_pattern, method->name) &&
           (!query->parameters || signature_matches(query->parameters, method) ||
            query->takes_any_overload);
}

static void add(struct query *query, const struct java_method *method)
{
    void **known = table_put(&query->found_hashes, &method->hash, sizeof(method->hash));

    if (!*known)
        vector_push(&query->found, method);
    *known = query;
}

/* The method that a bridge calls, if that is beyond doubt. */
static const struct java_method *across_bridge(const struct java_method *bridge)
{
    const struct java_method *target = NULL;
    unsigned candidates = 0;

    vector_for_each(method, &bridge->owner->methods) {
        if (!has_own_code(method) || !string_equals(method->name, bridge->name))
            continue;
        if (signature_equals(method, bridge))
            return method;
        if (signature_parameter_count(method) == signature_parameter_count(bridge)) {
            target = method;
            candidates++;
        }
    }
    return candidates > 1 ? bridge : target;
}

static const struct java_method *find_in(struct java_classes *classes, struct java_class *class,
                                         const struct java_method *wanted)
{
    vector_for_each(method, java_class_methods(classes, class)) {
        /* The JVM's own bridges, for clashing default methods, have no match across them. */
        if (signature_equals(method, wanted))
            return method->access & JAVA_ACCESS_BRIDGE ? across_bridge(method) : method;
    }
    return NULL;
}

/* What runs when `wanted` is called on an object of the class: maybe an abstract method. */
static const struct java_method *resolve(struct java_classes *classes, struct java_class *class,
                                         const struct java_method *wanted)
{
    const struct java_method *best = find_in(classes, class, wanted);

    for (struct java_class *at = class->super; at && !best; at = at->super)
        best = find_in(classes, at, wanted);
    if (best)
        return best;
    vector_for_each(interface, &class->interfaces) {
        const struct java_method *method = find_in(classes, *interface, wanted);

        if (method && !(method->access & JAVA_ACCESS_STATIC) &&
            (!best || java_class_has_supertype(*interface, best->owner)))
            best = method;
    }
    return best;
}

static void consider(struct query *query, struct java_class *named,
                     const struct java_method *method)
{
    if (has_own_code(method))
        add(query, method);
    if (query_is_exact(query) && is_virtual(method) &&
        (query->takes_overrides || method->access & JAVA_ACCESS_ABSTRACT || is_interface(named))) {
        vector_push(&query->declarations, method);
        vector_push(&query->declarers, named);
    }
}

static void consider_inherited(struct query *query, struct java_classes *classes,
                               struct java_class *named, struct java_class *supertype)
{
    vector_for_each(method, java_class_methods(classes, supertype))
        if (is_inherited(method) && matches(query, method) &&
            resolve(classes, named, method) == method)
            consider(query, named, method);
}

static bool has_without_parameters(struct java_classes *classes, struct java_class *class,
                                   const char *name)
{
    struct java_class *at = class;

    do {
        vector_for_each(method, java_class_methods(classes, at))
            if (string_equals(method->name, name) && (at == class || is_inherited(method)) &&
                signature_parameter_count(method) == 0)
                return true;
    } while ((at = at->super));
    return false;
}

static void examine_named(struct query *query, struct java_classes *classes,
                          struct java_class *class)
{
    query->has_class = true;
    query->takes_any_overload = query->parameters && string_equals(query->parameters, "()") &&
                                !glob_is_pattern(query->method_pattern) &&
                                !has_without_parameters(classes, class, query->method_pattern);
    vector_for_each(method, java_class_methods(classes, class))
        if (!(method->access & JAVA_ACCESS_BRIDGE) && matches(query, method))
            consider(query, class, method);

    /* A glob would bring in all of Object, for every object in the JVM. */
    if (!query_is_exact(query) || glob_is_pattern(query->method_pattern))
        return;
    for (struct java_class *super = class->super; super; super = super->super)
        consider_inherited(query, classes, class, super);
    vector_for_each(interface, &class->interfaces)
        consider_inherited(query, classes, class, *interface);
}

static void examine_subtype(struct query *query, struct java_classes *classes,
                            struct java_class *class)
{
    for (size_t i = 0; i < query->declarations.count; i++) {
        if (!java_class_has_supertype(class, query->declarers.items[i]))
            continue;

        const struct java_method *method = resolve(classes, class, query->declarations.items[i]);

        /* An interface may repeat equals(), but does not mean every object's by that. */
        if (method && !(method->access & JAVA_ACCESS_ABSTRACT) && method->owner->super)
            add(query, method);
    }
}

bool query_advance(struct query *query, struct java_classes *classes)
{
    size_t known = query->found.count;

    while (query->examined_classes < classes->all.count) {
        struct java_class *class = classes->all.items[query->examined_classes++];

        examine_subtype(query, classes, class);
        if (java_class_matches(query->class_pattern, class->name))
            examine_named(query, classes, class);
    }
    return query->found.count > known;
}

void query_find_overrides(struct java_classes *classes, const struct java_method *method,
                          struct method_list *out)
{
    for (size_t i = 0; is_virtual(method) && i < classes->all.count; i++) {
        struct java_class *class = classes->all.items[i];
        const struct java_method *own =
            java_class_has_supertype(class, method->owner) ? find_in(classes, class, method) : NULL;

        if (own && has_own_code(own))
            vector_push(out, own);
    }
}

void query_append_method(const struct java_method *method, struct text *out)
{
    text_append_string(out, method->name);
    vector_for_each(other, &method->owner->methods) {
        if (other != method && has_own_code(other) && string_equals(other->name, method->name)) {
            size_t start = out->length;

            signature_append(method, false, out);
            if (has_overload_for(out->bytes + start, method)) {
                text_truncate(out, start);
                signature_append(method, true, out);
            }
            return;
        }
    }
}

static void offer_methods(const struct query *query, struct java_classes *classes,
                          struct java_class *class, const struct pattern *pattern,
                          struct nearest *out)
{
    struct text label = {0};

    vector_for_each(method, java_class_methods(classes, class)) {
        if (method->access & JAVA_ACCESS_BRIDGE)
            continue;
        text_truncate(&label, 0);
        text_printf(&label, "%s:%s:", pattern->provider, class->name);
        query_append_method(method, &label);
        text_printf(&label, ":%s", pattern->name);
        nearest_offer(out, query->method_pattern, method->name, label.bytes);
    }
    text_close(&label);
}

/* The part of a name to compare with a class's: users get packages wrong, or leave them out. */
static const char *simple_name(const char *name)
{
    return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

static void offer_class(const struct query *query, const struct java_class *class,
                        const struct pattern *pattern, struct nearest *out)
{
    const char *wanted = simple_name(query->class_pattern);
    const char *inner = strrchr(class->name, '$');
    struct text label = {0};

    text_printf(&label, "%s:%s:%s:%s", pattern->provider, class->name, pattern->function,
                pattern->name);
    nearest_offer(out, wanted, simple_name(class->name), label.bytes);
    if (inner)
        nearest_offer(out, wanted, inner + 1, label.bytes);
    text_close(&label);
}

void query_suggest(const struct query *query, struct java_classes *classes,
                   const struct pattern *pattern, struct nearest *out)
{
    vector_for_each(class, &classes->all) {
        if (!query->has_class) {
            offer_class(query, *class, pattern, out);
        } else if (java_class_matches(query->class_pattern, (*class)->name)) {
            offer_methods(query, classes, *class, pattern, out);
            for (struct java_class *at = (*class)->super; at && at->super && query_is_exact(query);
                 at = at->super)
                offer_methods(query, classes, at, pattern, out);
        }
    }
}

void query_close(struct query *query)
{
    vector_close(&query->found);
    vector_close(&query->declarations);
    vector_close(&query->declarers);
    table_close(&query->found_hashes);
}
