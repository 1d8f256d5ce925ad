/* Asking every provider. */
#include "engine/catalog.h"

#include <string.h>

#include "languages/language.h"

static void open_provider(struct catalog *catalog, const struct provider *provider,
                          struct host *host)
{
    vector_push(&catalog->providers,
                (struct open_provider){provider, provider->open ? provider->open(host) : host});
}

void catalog_open(struct catalog *catalog, struct host *host)
{
    struct description everything = {.pattern = {"", "", "", ""}};
    struct probes found = {0};
    struct error ignored;

    /* The engine's own probes come first, so that they have the ids in providers/dtrace.h. */
    open_provider(catalog, providers[0], host);
    catalog_match(catalog, &everything, &found, &ignored);
    vector_close(&found);
    for (size_t i = 1; providers[i]; i++)
        open_provider(catalog, providers[i], host);
    for_each_language(language)
        if (language->provider && language != &native_language)
            open_provider(catalog, language->provider, host);
}

void catalog_close(struct catalog *catalog)
{
    while (catalog->providers.count > 0) {
        struct open_provider *last = &catalog->providers.items[--catalog->providers.count];

        if (last->provider->close)
            last->provider->close(last->self);
    }
    vector_close(&catalog->providers);
    vector_close(&catalog->probes);
    vector_close(&catalog->free_ids);
}

void *catalog_self(const struct catalog *catalog, const struct provider *provider)
{
    vector_for_each(open, &catalog->providers)
        if (open->provider == provider)
            return open->self;
    return NULL;
}

struct probe *catalog_probe(const struct catalog *catalog, uint32_t id)
{
    return id >= 1 && id <= catalog->probes.count ? catalog->probes.items[id - 1] : NULL;
}

static void number(struct catalog *catalog, const struct provider *provider, struct probe *probe)
{
    if (probe->id != 0)
        return;
    probe->provider = provider;
    if (catalog->free_ids.count > 0) {
        probe->id = catalog->free_ids.items[--catalog->free_ids.count];
        catalog->probes.items[probe->id - 1] = probe;
        return;
    }
    vector_push(&catalog->probes, probe);
    probe->id = (uint32_t)catalog->probes.count;
}

void catalog_retire(struct catalog *catalog, struct probe *probe)
{
    if (probe->id == 0)
        return;
    catalog->probes.items[probe->id - 1] = NULL;
    vector_push(&catalog->free_ids, probe->id);
    probe->id = 0;
}

/* One provider's refusal stands only if no other has anything to offer. */
static bool match_pattern(struct catalog *catalog, const struct pattern *pattern,
                          struct probes *out, struct error *error)
{
    size_t start = out->count;
    bool was_refused = false;
    struct error later;

    vector_for_each(open, &catalog->providers) {
        size_t first = out->count;

        if (!open->provider->match(open->self, pattern, out, was_refused ? &later : error)) {
            was_refused = true;
            out->count = first;
        }
        for (size_t i = first; i < out->count; i++)
            number(catalog, open->provider, out->items[i]);
    }
    return !was_refused || out->count > start;
}

bool catalog_match(struct catalog *catalog, const struct description *description,
                   struct probes *out, struct error *error)
{
    if (description->id == 0)
        return match_pattern(catalog, &description->pattern, out, error);

    /* An id means what it does in the list of all probes. */
    if (!catalog_probe(catalog, description->id) && !catalog->is_complete) {
        struct probes all = {0};

        match_pattern(catalog, &(struct pattern){"", "", "", ""}, &all, error);
        vector_close(&all);
        catalog->is_complete = true;
    }
    if (catalog_probe(catalog, description->id))
        vector_push(out, catalog_probe(catalog, description->id));
    return true;
}

bool catalog_may_match_later(const struct catalog *catalog, const struct pattern *pattern)
{
    vector_for_each(open, &catalog->providers)
        if (open->provider->may_match_later && open->provider->may_match_later(open->self, pattern))
            return true;
    return false;
}

static void suggest_provider(const struct catalog *catalog, const struct pattern *pattern,
                             struct nearest *nearest)
{
    struct text label = {0};

    vector_for_each(open, &catalog->providers)
        if (glob_is_pattern(pattern->provider) ||
            string_starts_with(pattern->provider, open->provider->name))
            return;
    vector_for_each(open, &catalog->providers) {
        text_truncate(&label, 0);
        text_printf(&label, "%s:%s:%s:%s", open->provider->name, pattern->module, pattern->function,
                    pattern->name);
        nearest_offer(nearest, pattern->provider, open->provider->name, label.bytes);
    }
    text_close(&label);
}

bool catalog_refuse(const struct catalog *catalog, const struct description *description,
                    struct error *error)
{
    const struct pattern *pattern = &description->pattern;
    struct nearest nearest = {0};
    struct text names = {0};

    if (description->id != 0)
        return place_error(description->place, error, "D_PDESC_ZERO", "no probe has the id %u",
                           description->id);
    place_error(description->place, error, "D_PDESC_ZERO",
                "probe description %s:%s:%s:%s does not match any probes", pattern->provider,
                pattern->module, pattern->function, pattern->name);
    vector_for_each(open, &catalog->providers)
        if (open->provider->suggest)
            open->provider->suggest(open->self, pattern, &nearest);
    if (nearest.count == 0)
        suggest_provider(catalog, pattern, &nearest);
    nearest_append(&nearest, "\n  ", &names);
    if (nearest.count > 0)
        error_fix(error, "The nearest probes are:\n  %s", names.bytes);
    else
        error_fix(error, "-l lists the probes, and -Z allows a description that matches none.");
    text_close(&names);
    return false;
}

void probe_describe(const struct probe *probe, struct text *out)
{
    const char *parts[] = {probe->provider_name, probe->module, probe->function, probe->name};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        text_repeat(out, ':', i > 0);
        text_append_escaped(out, parts[i], strlen(parts[i]));
    }
}

void probe_json(const struct probe *probe, struct json *json)
{
    json_unsigned(json, "id", probe->id);
    json_text(json, "provider", probe->provider_name);
    json_text(json, "module", probe->module);
    json_text(json, "function", probe->function);
    json_text(json, "name", probe->name);
}
