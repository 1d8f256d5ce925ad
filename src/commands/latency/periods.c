/*
 * Where the time of a call went. While a thread has a call open, the script reports each period
 * that it spends off its CPU, and samples of it on one. They wait here, in a list for that thread,
 * because only when a call returns is it known whether it was slow. Deferred calls have a second
 * list, of which the periods of fast ones are dropped when another outermost call has one.
 */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "commands/latency/latency.h"

enum {
    MOST_PERIODS_IN_A_CALL = 1 << 20,
};

struct period {
    uint64_t end_ns;
    uint64_t on_cpu_ns, blocked_ns, waiting_ns;
    uint64_t stack;
    uint32_t event; /* the thread's latest, of deferred calls */
    char syscall[32];
};

struct period_list {
    VECTOR_OF(struct period);
    uint32_t outermost; /* of deferred calls */
};

static void add_period(struct latency *latency, uint64_t owner, uint32_t outermost,
                       struct period period)
{
    void **slot = table_put(&latency->periods, &owner, sizeof(owner));
    struct period_list *list = *slot = *slot ? *slot : memory_alloc(sizeof(*list));

    if (list->outermost != outermost)
        list->count = 0;
    list->outermost = outermost;
    if (list->count < MOST_PERIODS_IN_A_CALL)
        vector_push(list, period);
    else
        latency->lost_periods++;
}

/* `place` is the thread and the state of its struct deferring_thread, if calls are deferred. */
static void add_to_owners(struct latency *latency, uint64_t owner, const struct value *place,
                          struct period period)
{
    uint64_t state = latency->ns_per_tick ? place[1].number : 0;

    period.event = state;
    if (owner)
        add_period(latency, owner, 0, period);
    if (state >> 32)
        add_period(latency, place[0].number, state >> 32, period);
}

static void charge(struct latency *latency, struct account *account, const struct period *period)
{
    account->waiting_ns += period->waiting_ns;
    if (period->blocked_ns) {
        const char *name = causes_name(latency, period->stack, period->syscall);

        rows_amount(&account->blocked, name, strlen(name))->off_cpu_ns += period->blocked_ns;
    }
    if (period->stack && latency->settings->callees) {
        struct amount *amount = rows_amount(&account->callees, &period->stack, 8);

        amount->on_cpu_ns += period->on_cpu_ns;
        amount->off_cpu_ns += period->blocked_ns + period->waiting_ns;
    }
}

/* Numbers of events wrap around, which only the outermost call is likely to last for. */
static void claim_deferred(struct latency *latency, const struct period_list *list,
                           uint32_t entry_event, uint32_t exit_event, struct account *account)
{
    bool is_outermost = list->outermost == deferral_outermost(entry_event);

    for (size_t i = list->count; i-- > 0;) {
        uint32_t event = list->items[i].event;

        if (!is_outermost && (int32_t)(event - entry_event) < 0)
            break;
        if (is_outermost || (int32_t)(event - exit_event) < 0)
            charge(latency, account, &list->items[i]);
    }
}

static void claim(struct latency *latency, const struct session_record *record)
{
    const struct value *values = record->values;
    uint64_t events = latency->ns_per_tick ? values[5].number : 0;
    uint64_t owner = values[events ? 4 : 0].number;
    const struct period_list *list = table_get(&latency->periods, &owner, sizeof(owner));
    struct row *row = rows_find(latency, record->probe->module, record->probe->function,
                                values[2].bytes, values[3].bytes);

    if (!list || !row)
        return;
    if (events) {
        claim_deferred(latency, list, events >> 32, events, &row->recent);
        return;
    }
    for (size_t i = list->count; i > 0 && list->items[i - 1].end_ns > values[1].number; i--)
        charge(latency, &row->recent, &list->items[i - 1]);
}

static void close_list(struct period_list *list)
{
    if (list)
        vector_close(list);
    free(list);
}

void periods_record(struct latency *latency, enum clause_role role,
                    const struct session_record *record)
{
    const struct value *values = record->values;
    const struct value *last = &values[record->value_count - 1];
    uint64_t owner = values[0].number;
    struct period period = {record->timestamp,
                            .stack = last->kind == VALUE_STACK ? last->number : 0};

    if (role == ROLE_OFF_CPU) {
        period.blocked_ns = values[1].number;
        strncpy(period.syscall, values[2].bytes, sizeof(period.syscall) - 1);
        period.waiting_ns = values[3].number;
        add_to_owners(latency, owner, &values[4], period);
    } else if (role == ROLE_SAMPLE) {
        period.on_cpu_ns = NS_PER_SECOND / LATENCY_SAMPLES_PER_SECOND;
        add_to_owners(latency, owner, &values[1], period);
    } else if (role == ROLE_CLAIM_PERIODS) {
        claim(latency, record);
    } else {
        close_list(table_remove(&latency->periods, &owner, sizeof(owner)));
    }
}

void periods_close(struct latency *latency)
{
    table_for_each(entry, &latency->periods)
        close_list(entry->value);
    table_close(&latency->periods);
    table_close(&latency->causes);
}
