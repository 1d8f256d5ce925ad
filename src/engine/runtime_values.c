/* What the checker asks about the values of a language's runtime, put to the clause's probes. */
#include "engine/engine.h"

#include <ctype.h>
#include <string.h>

#include "languages/language.h"

static bool names_runtime(const struct description *description)
{
    const char *name = description->id ? "" : description->pattern.provider;

    for_each_language(language) {
        const struct provider *provider = language->provider;

        if (!provider || !provider->value_root || !string_starts_with(name, provider->name))
            continue;

        const char *process = name + strlen(provider->name);

        /* With a selection, $target stays as it is written. */
        if (isdigit((unsigned char)*process) || string_equals(process, "$target"))
            return true;
    }
    return false;
}

/* The descriptions decide, as the classes that they name may not be loaded yet. */
bool runtime_values_are_in(void *context, const struct clause *clause)
{
    (void)context;
    vector_for_each(description, &clause->descriptions)
        if (!names_runtime(description))
            return false;
    return clause->descriptions.count > 0;
}

/* It is enough that one probe has the value. In the others, reading it is a fault. */
bool runtime_values_check(void *context, const struct clause *clause, const struct value_path *path,
                          bool *is_integer, struct error *error)
{
    struct session *session = context;
    unsigned roots = 0;

    vector_for_each(probe, &session->enabled) {
        const struct provider *provider = (*probe)->provider;

        if (provider->value_root &&
            matching_runs_clause(matching_enabling(session, (*probe)->id), clause->index))
            roots |= 1U << provider->value_root(catalog_self(&session->catalog, provider), *probe,
                                                path->root, error);
    }
    *is_integer = path->step_count == 0 && roots == 1U << ROOT_INTEGER;
    return roots != 1U << ROOT_ABSENT;
}
