/* Any bytes as a PHP agent's announcements give printable names, which can be matched as globs. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "languages/php/provider/link.h"

enum {
    ANNOUNCEMENTS = 8,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use_as_pattern(struct php_catalog *catalog, const struct php_function *function)
{
    struct php_name pattern;
    struct nearest nearest = {0};
    struct probes probes = {0};

    for (const char *at = function->name; *at; at++)
        assert((unsigned char)*at >= ' ');
    snprintf(pattern.class, sizeof(pattern.class), "%s", function->class);
    snprintf(pattern.function, sizeof(pattern.function), "%s", function->name);
    php_catalog_match_functions(catalog, &pattern, PHP_EVENT_BIT(PHP_ENTRY), &probes);
    assert((probes.count > 0) == php_catalog_has_match(catalog, &pattern));
    php_catalog_suggest(catalog, &pattern, &nearest);
    vector_close(&probes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct php_channel channel;
    size_t room = ANNOUNCEMENTS * sizeof(*channel.announcements);
    struct arena arena = {0};
    struct php_catalog catalog = {&arena, .provider_name = "php1", .module_name = "php"};
    struct php_link link = {.memory = &channel, .bell_fd = -1};

    memset(channel.announcements, 0, room);
    memcpy(channel.announcements, data, MIN(size, room));
    channel.announcement_count = ANNOUNCEMENTS;
    php_link_collect(&link, &catalog);
    php_link_answer(&link, 0);
    vector_for_each(function, &catalog.functions)
        use_as_pattern(&catalog, *function);
    php_link_close(&link);
    php_catalog_close(&catalog);
    arena_close(&arena);
    return 0;
}
