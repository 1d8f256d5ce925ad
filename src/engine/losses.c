/* Drops, faults, and firings that the kernel skipped. */
#include "engine/engine.h"

#include <inttypes.h>

#include "base/bpf_calls.h"
#include "base/memory.h"

static const struct {
    const char *noun;
    const char *rest;
    bool is_by_cpu;
    bool waits_for_end; /* it is common, and nothing can be done about it meanwhile */
} drops[DROP_KINDS] = {
    [DROP_RECORD] = {"drop", "", true},
    [DROP_AGGREGATION] = {"aggregation drop", "", true},
    [DROP_DYNAMIC_VARIABLE] = {"dynamic variable drop", ""},
    [DROP_SPECULATION] = {"speculative drop", ""},
    [DROP_SPECULATION_UNAVAILABLE] = {"failed speculation", " (no speculative buffer available)"},
    [DROP_STACK] = {"stack drop", " (the table of stacks is full)"},
    [DROP_STACK_CUT_SHORT] = {"stack", " could not be walked to the end", false, true},
    [DROP_FIRING] = {"missed firing", " (too many were under way at once)"},
    [DROP_NESTED_FAULT] = {"error", " in ERROR probe enabling"},
    [DROP_SIGNAL] = {"signal", " could not be sent"},
};

static const struct {
    const char *text;
    bool has_address;
    bool has_path;
} faults[] = {
    [FAULT_NONE] = {"unknown fault"},
    [FAULT_BAD_ADDRESS] = {"invalid address", true},
    [FAULT_BAD_ALIGNMENT] = {"invalid alignment", true},
    [FAULT_ILLEGAL_OPERATION] = {"illegal operation"},
    [FAULT_DIVIDE_BY_ZERO] = {"divide-by-zero"},
    [FAULT_NO_SCRATCH] = {"out of scratch space"},
    [FAULT_KERNEL_PRIVILEGE] = {"invalid kernel access"},
    [FAULT_USER_PRIVILEGE] = {"invalid user access"},
    [FAULT_TUPLE_OVERFLOW] = {"tuple stack overflow"},
    [FAULT_BAD_STACK] = {"bad stack"},
    [FAULT_BAD_SIZE] = {"invalid size"},
    [FAULT_BAD_INDEX] = {"index out of bounds"},
    [FAULT_THROUGH_NULL] = {"null on the way", .has_path = true},
    [FAULT_NO_VALUE] = {"no such value", .has_path = true},
    [FAULT_NOT_A_NUMBER] = {"not a number", .has_path = true},
};

static void report_kind(struct session *session, enum drop kind)
{
    struct losses *losses = &session->losses;
    const char *noun = drops[kind].noun ? drops[kind].noun : "unknown drop";
    uint64_t total = 0;

    for (uint32_t cpu = 0; cpu < session->control.cpu_count; cpu++) {
        uint64_t *reported = &losses->reported[cpu * DROP_KINDS + kind];
        uint64_t count = control_drops(&session->control, cpu, kind) - *reported;

        *reported += count;
        total += count;
        if (count > 0 && drops[kind].is_by_cpu)
            notice(&session->notifier, "%" PRIu64 " %s%s on CPU %u", count, noun, plural(count),
                   cpu);
    }
    if (kind == DROP_SPECULATION) {
        total += losses->speculative_drops;
        losses->speculative_drops = 0;
    }
    if (total > 0 && !drops[kind].is_by_cpu)
        notice(&session->notifier, "%" PRIu64 " %s%s%s", total, noun, plural(total),
               drops[kind].rest ? drops[kind].rest : "");
}

uint64_t losses_skipped_firings(const struct session *session)
{
    uint64_t total = 0;

    vector_for_each(program, &session->programs)
        if (!(*program)->firing->in_user_code)
            total += program_statistics((*program)->fd).recursion_misses;
    return total;
}

static void report_skipped_firings(struct session *session)
{
    uint64_t total = losses_skipped_firings(session);

    if (total > 0)
        notice(&session->notifier,
               "%" PRIu64 " missed firing%s (the kernel runs no probe inside itself)", total,
               plural(total));
}

void losses_report(struct session *session, bool is_last)
{
    if (!session->losses.reported)
        session->losses.reported =
            memory_alloc(session->control.cpu_count * DROP_KINDS * sizeof(uint64_t));
    for (enum drop kind = 0; kind < DROP_KINDS; kind++)
        if (is_last || !drops[kind].waits_for_end)
            report_kind(session, kind);
    if (is_last)
        report_skipped_firings(session);
}

void losses_clause_error(struct session *session, const struct record_header *record,
                         const char *message)
{
    const struct probe *probe = catalog_probe(&session->catalog, record->probe_id);
    struct text name = {0};

    if (probe)
        probe_describe(probe, &name);
    notice(&session->notifier, "error on enabled probe ID %u (ID %u: %s): %s", record->clause + 1,
           record->probe_id, text_string(&name), message);
    text_close(&name);
}

static unsigned line_of(const struct clause *clause, uint32_t action)
{
    const struct node *node = action == 0 ? clause->predicate
                              : action <= clause->statements.count
                                  ? clause->statements.items[action - 1]
                                  : NULL;
    struct error located = {0};

    place_mark(node && node->place.source ? node->place : clause->place, &located);
    return located.line;
}

void losses_fault(struct session *session, const struct record_header *record)
{
    const struct fault_record *fault = (const struct fault_record *)(record + 1);
    uint32_t kind = fault->fault < COUNT_OF(faults) ? fault->fault : FAULT_NONE;
    struct text message = {0};

    session->losses.fault_count++;
    text_append_string(&message, faults[kind].text);
    if (faults[kind].has_address)
        text_printf(&message, " (0x%" PRIx64 ")", (uint64_t)fault->value);
    if (faults[kind].has_path && fault->value < session->script->values.count)
        text_printf(&message, " (%s)", session->script->values.items[fault->value].name);
    if (session->hooks.fault) {
        session->hooks.fault(session->hooks.context,
                             faults[kind].has_address ? faults[kind].text : message.bytes);
        text_close(&message);
        return;
    }
    if (fault->action == 0)
        text_append_string(&message, " in predicate");
    else
        text_printf(&message, " in action #%u", fault->action);
    text_printf(&message, " at line %u",
                line_of(session->script->clauses.items[record->clause], fault->action));
    losses_clause_error(session, record, message.bytes);
    text_close(&message);
}

void losses_close(struct losses *losses)
{
    free(losses->reported);
}
