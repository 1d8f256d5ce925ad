/* Moves what the script has aggregated into the rows. */
#include "base/memory.h"
#include "commands/latency/latency.h"

/* A native call that has been entered and has not returned: a key of @open. */
struct open_call {
    struct row *row;
    uint64_t thread;
    uint64_t stack_pointer;
};

struct open_state {
    uint64_t start_ns;
    bool is_caught; /* an exception has passed it, and the rows say so */
};

static struct row *row_of(struct latency *latency, const struct total *total)
{
    bool has_uri = latency_wants_uri(latency->settings);

    return rows_find(latency, total->keys[0].bytes, total->keys[1].bytes,
                     has_uri ? total->keys[2].bytes : "",
                     latency_has_keys(latency) ? total->keys[2 + has_uri].bytes : "");
}

static void add_running(struct row *row, const struct totals *all, const struct total *total)
{
    (void)all;
    row->running += total->value;
}

static void add_times(struct row *row, const struct totals *all, const struct total *total)
{
    for (size_t i = 0; i < total->bucket_count; i++) {
        int64_t least_ns = all->scale.labels[total->buckets[i].index];

        distribution_add(&row->recent.times, timing_bucket(MAX(least_ns, 0)),
                         total->buckets[i].count);
    }
}

static void add_extreme(struct row *row, const struct totals *all, const struct total *total)
{
    (void)all;
    distribution_widen(&row->recent.times, total->value, total->value);
}

static const struct {
    const char *name;
    size_t counter; /* the member of struct account that it adds to, unless it has a function */
    void (*add)(struct row *, const struct totals *, const struct total *);
} aggregations[] = {
    {"running", .add = add_running},
    {"times", .add = add_times},
    {"min", .add = add_extreme},
    {"max", .add = add_extreme},
    {"total", offsetof(struct account, times.total)},
    {"faster", offsetof(struct account, faster)},
    {"unwound", offsetof(struct account, unwound)},
    {"abandoned", offsetof(struct account, abandoned)},
};

/* No rows if the script has no such aggregation. */
static bool take_totals(struct latency *latency, const char *name, struct arena *arena,
                        struct totals *out, struct error *error)
{
    *out = (struct totals){0};
    return !glob_matches(arena_format(arena, "*@%s\\[*", name), text_string(&latency->script)) ||
           session_totals(latency->session, name, arena, out, error);
}

static void update_open_call(struct latency *latency, const struct totals *all,
                             const struct total *total)
{
    struct open_call call = {row_of(latency, total), total->keys[all->key_count - 2].number,
                             total->keys[all->key_count - 1].number};

    if (!call.row || total->value == 0)
        return;

    void **slot = table_put(&latency->open_calls, &call, sizeof(call));
    struct open_state *state = *slot = *slot ? *slot : memory_alloc(sizeof(*state));

    /* A later call has taken its place, so the script has now counted it as abandoned itself. */
    if (state->is_caught) {
        call.row->recent.abandoned -= call.row->recent.abandoned > 0;
        call.row->running++;
    }
    *state = (struct open_state){state->start_ns + total->value};
    if (state->start_ns == 0)
        free(table_remove(&latency->open_calls, &call, sizeof(call)));
}

/* A catch further up the stack, after a call began, proves that an exception has ended the call. */
static void settle_open_calls(struct latency *latency, const struct totals *catches)
{
    table_for_each(entry, &latency->open_calls) {
        const struct open_call *call = (const void *)entry->key;
        struct open_state *state = entry->value;

        for (size_t i = 0; i < catches->count && !state->is_caught; i++) {
            const struct total *caught = &catches->rows[i];

            if (caught->keys[0].number != call->thread ||
                caught->keys[1].number < call->stack_pointer ||
                (uint64_t)caught->value <= state->start_ns)
                continue;
            state->is_caught = true;
            call->row->recent.abandoned++;
            call->row->running--;
        }
    }
}

static bool collect_open_calls(struct latency *latency, struct arena *arena, struct error *error)
{
    struct totals open;
    struct totals catches;

    if (!take_totals(latency, "caught", arena, &catches, error) ||
        !take_totals(latency, "open", arena, &open, error))
        return false;
    for (size_t i = 0; i < open.count; i++)
        update_open_call(latency, &open, &open.rows[i]);
    settle_open_calls(latency, &catches);
    session_clear_totals(latency->session, "open");
    session_clear_totals(latency->session, "caught");
    return true;
}

static bool collect_one(struct latency *latency, size_t index, struct arena *arena,
                        struct error *error)
{
    struct totals all;

    if (!take_totals(latency, aggregations[index].name, arena, &all, error))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        struct row *row = row_of(latency, &all.rows[i]);

        if (row && aggregations[index].add)
            aggregations[index].add(row, &all, &all.rows[i]);
        else if (row)
            *(uint64_t *)((char *)&row->recent + aggregations[index].counter) += all.rows[i].value;
    }
    if (all.count > 0)
        session_clear_totals(latency->session, aggregations[index].name);
    return true;
}

bool collect_totals(struct latency *latency, struct error *error)
{
    struct arena arena = {0};
    bool ok = true;

    timers_add_new_keys(latency);
    for (size_t i = 0; ok && i < COUNT_OF(aggregations); i++)
        ok = collect_one(latency, i, &arena, error);
    ok = ok && (!latency->watches_catches || collect_open_calls(latency, &arena, error));
    arena_close(&arena);
    return ok;
}

void collect_close(struct latency *latency)
{
    table_for_each(entry, &latency->open_calls)
        free(entry->value);
    table_close(&latency->open_calls);
}
