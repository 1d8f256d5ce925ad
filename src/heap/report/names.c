/* See names.h. */
#include "heap/report/names.h"

#include <string.h>

enum {
    MOST_IN_TEXT = 3,
    MOST_IN_JSON = 100,
};

struct groups {
    VECTOR_OF(struct group {
        const struct snapshot_name *first;
        size_t count;
    });
};

static int compare_numbers(const struct snapshot_name *a, const struct snapshot_name *b)
{
    return ORDER(a->pid, b->pid) ?: ORDER(a->descriptor, b->descriptor);
}

static int compare_names(const void *left, const void *right)
{
    const struct snapshot_name *a = left;
    const struct snapshot_name *b = right;

    return strcmp(a->name, b->name) ?: compare_numbers(a, b);
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;

    return ORDER(b->count, a->count) ?: compare_numbers(a->first, b->first);
}

static struct groups groups_of(const struct finding *finding)
{
    struct groups groups = {0};

    vector_sort(&finding->names, compare_names);
    vector_for_each(name, &finding->names) {
        if (groups.count == 0 || !string_equals(vector_last(&groups).first->name, name->name))
            vector_push(&groups, (struct group){name});
        vector_last(&groups).count++;
    }
    vector_sort(&groups, compare_groups);
    return groups;
}

void names_as_text(const struct finding *finding, struct text *out)
{
    struct groups groups = groups_of(finding);
    size_t left = finding->names.count;

    for (size_t i = 0; i < groups.count && i < MOST_IN_TEXT; i++) {
        const struct group *group = &groups.items[i];

        text_printf(out, "    fd %d", group->first->descriptor);
        if (group->count > 1)
            text_printf(out, " and %zu more", group->count - 1);
        text_printf(out, ": %s\n", group->first->name);
        left -= group->count;
    }
    if (left > 0)
        text_printf(out, "    and %zu other%s\n", left, plural(left));
    vector_close(&groups);
}

void names_as_json(const struct finding *finding, struct json *json)
{
    struct groups groups = groups_of(finding);

    json_begin_array(json, "names");
    for (size_t i = 0; i < groups.count && i < MOST_IN_JSON; i++) {
        json_begin_object(json, NULL);
        json_text(json, "name", groups.items[i].first->name);
        json_unsigned(json, "descriptors", groups.items[i].count);
        json_signed(json, "pid", groups.items[i].first->pid);
        json_signed(json, "fd", groups.items[i].first->descriptor);
        json_end_object(json);
    }
    json_end_array(json);
    vector_close(&groups);
}
