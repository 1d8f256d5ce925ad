/* The providers, opened, and the probes that they have named so far, numbered from 1. */
#pragma once

#include "base/text.h"
#include "dlang/script.h"
#include "providers/provider.h"
#include "report/json.h"

struct open_provider {
    const struct provider *provider;
    void *self;
};

/* A zeroed one is closed. */
struct catalog {
    VECTOR(struct open_provider) providers;
    struct probes probes; /* the probe with id n is at n - 1 */
    VECTOR(uint32_t) free_ids;
    bool is_complete; /* an empty pattern has been matched */
};

void catalog_open(struct catalog *catalog, struct host *host);
void catalog_close(struct catalog *catalog);

/* What the provider's functions take as `self`. */
void *catalog_self(const struct catalog *catalog, const struct provider *provider);

/* NULL if there is none. */
struct probe *catalog_probe(const struct catalog *catalog, uint32_t id);

/* Its id becomes 0, and is free for another. */
void catalog_retire(struct catalog *catalog, struct probe *probe);

/* Appends what matches, which may be nothing. */
bool catalog_match(struct catalog *catalog, const struct description *description,
                   struct probes *out, struct error *error);
bool catalog_may_match_later(const struct catalog *catalog, const struct pattern *pattern);

/* Sets the error for a description that matches nothing, with the nearest that do. */
bool catalog_refuse(const struct catalog *catalog, const struct description *description,
                    struct error *error);

/* "provider:module:function:name", safe to print. */
void probe_describe(const struct probe *probe, struct text *out);

/* The same as members of an object, with the id. */
void probe_json(const struct probe *probe, struct json *json);
