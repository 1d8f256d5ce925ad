/*
 * Where the time of a call went. While a thread has a call open, the script reports each period
 * that it spends off its CPU, and samples of it on one. They wait here, in a list for that thread,
 * because only when a call returns is it known whether it was slow.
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
    char syscall[32];
};

struct period_list {
    VECTOR_OF(struct period);
};

static void add_period(struct latency *latency, uint64_t owner, struct period period)
{
    void **slot = table_put(&latency->periods, &owner, sizeof(owner));
    struct period_list *list = *slot = *slot ? *slot : memory_alloc(sizeof(*list));

    if (list->count < MOST_PERIODS_IN_A_CALL)
        vector_push(list, period);
    else
        latency->lost_periods++;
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

static void claim(struct latency *latency, uint64_t owner, const struct session_record *record)
{
    const struct period_list *list = table_get(&latency->periods, &owner, sizeof(owner));
    struct row *row = rows_find(latency, record->probe->module, record->probe->function,
                                record->values[2].bytes, record->values[3].bytes);
    uint64_t start_ns = record->values[1].number;

    for (size_t i = list && row ? list->count : 0; i > 0 && list->items[i - 1].end_ns > start_ns;
         i--)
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
        add_period(latency, owner, period);
    } else if (role == ROLE_SAMPLE) {
        period.on_cpu_ns = NS_PER_SECOND / LATENCY_SAMPLES_PER_SECOND;
        add_period(latency, owner, period);
    } else if (role == ROLE_CLAIM_PERIODS) {
        claim(latency, owner, record);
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
