/* Keeps the history of each stack, names stacks, and sums a snapshot into findings. */
#include "heap/report/findings.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "heap/reach/older.h"
#include "heap/report/baseline.h"
#include "heap/report/frames.h"
#include "heap/report/suppressions.h"
#include "heap/trackers/trackers.h"

#define FIRST_SPACING_NS (100 * NS_PER_MS)

enum {
    /* More blocks than this, and still growing, are no cache: threads never joined, say. */
    LARGEST_RUNTIME_CACHE = 64,
};

struct stack_record {
    uint64_t stack;
    const struct origin *origin; /* NULL until a report needs it */
    bool is_merged;              /* its samples, into the report that is being built */
    double bytes[TREND_SAMPLES];
};

void history_open(struct history *history, const struct tracker *tracker, void *tracking)
{
    uint64_t now_ns = clock_now_ns();

    *history = (struct history){tracker, tracking, now_ns, 0, {now_ns}, 1, FIRST_SPACING_NS};
}

uint64_t history_next_sample_ns(const struct history *history)
{
    return history->times_ns[history->sample_count - 1] + history->spacing_ns;
}

static struct stack_record *record_of(struct history *history, uint64_t stack)
{
    void **slot = table_put(&history->stacks, &stack, sizeof(stack));

    if (!*slot) {
        *slot = memory_alloc(sizeof(struct stack_record));
        ((struct stack_record *)*slot)->stack = stack;
    }
    return *slot;
}

static void thin_out(struct history *history)
{
    history->sample_count = TREND_SAMPLES / 2;
    history->spacing_ns *= 2;
    for (size_t i = 0; i < TREND_SAMPLES / 2; i++)
        history->times_ns[i] = history->times_ns[2 * i];
    table_for_each(entry, &history->stacks) {
        struct stack_record *record = entry->value;

        for (size_t i = 0; i < TREND_SAMPLES; i++)
            record->bytes[i] = i < TREND_SAMPLES / 2 ? record->bytes[2 * i] : 0;
    }
}

static uint64_t resident_of(const struct snapshot *snapshot)
{
    return snapshot->figures.resident ?: snapshot->figures.committed;
}

void history_add(struct history *history, const struct snapshot *snapshot)
{
    if (!history->first_resident)
        history->first_resident = resident_of(snapshot);
    if (history->sample_count == TREND_SAMPLES)
        thin_out(history);
    vector_for_each(row, &snapshot->rows)
        record_of(history, (*row)->stack)->bytes[history->sample_count] += (*row)->bytes_of_any_age;
    history->times_ns[history->sample_count++] = snapshot->now_ns;
}

void history_close(struct history *history)
{
    table_for_each(entry, &history->stacks)
        free(entry->value);
    table_close(&history->stacks);
    table_close(&history->origins);
    table_close(&history->types);
    table_close(&history->frames);
    arena_close(&history->arena);
}

static const char *keep_string(struct history *history, const char *string)
{
    return string ? arena_string(&history->arena, string) : NULL;
}

/*
 * The compiler makes several calls out of one in the source, so a line is what tells frames apart,
 * and a column the allocations on one line.
 */
static const struct stack_frame *keep_frame(struct history *history,
                                            const struct stack_frame *frame, bool is_innermost,
                                            struct text *key)
{
    struct stack_frame described = *frame;

    if (frame->line)
        described.offset = 0;
    text_truncate(key, 0);
    stack_frame_describe(&described, key);
    text_append_char(key, frame->is_inlined);
    if (is_innermost)
        text_append(key, &frame->column, sizeof(frame->column));
    text_append_string(key, frame->label ? frame->label : "");

    void **slot = table_put(&history->frames, key->bytes, key->length);

    if (!*slot) {
        described = *frame;
        described.column = is_innermost ? frame->column : 0;
        described.module = keep_string(history, frame->module);
        described.function = keep_string(history, frame->function);
        described.label = keep_string(history, frame->label);
        described.file = keep_string(history, frame->file);
        *slot = arena_copy(&history->arena, &described, sizeof(described));
    }
    return *slot;
}

static const char *keep_type(struct history *history, uint64_t stack)
{
    const struct tracker *tracker = history->tracker;
    const char *type = tracker->name_type ? tracker->name_type(history->tracking, stack) : NULL;
    void **slot = type ? table_put_string(&history->types, type) : NULL;

    if (slot && !*slot)
        *slot = string_escaped(&history->arena, type);
    return slot ? *slot : NULL;
}

static const struct origin *name_stack(struct history *history, uint64_t stack)
{
    struct stack_frames frames = {0};
    VECTOR(const void *) kept = {0};
    const char *type = keep_type(history, stack);
    bool is_native = !history->tracker->title;
    struct text key = {0};

    history->tracker->name_stack(history->tracking, stack, &frames);
    for (size_t i = frames_of_allocator(&frames); i < frames.count; i++) {
        const struct stack_frame *frame =
            keep_frame(history, &frames.items[i], kept.count == 0, &key);

        vector_push(&kept, frame);
    }
    vector_push(&kept, type); /* part of the key, which is so never empty */

    size_t size = kept.count * sizeof(*kept.items);
    void **slot = table_put(&history->origins, (const void *)kept.items, size);

    if (!*slot) {
        struct origin origin = {arena_copy(&history->arena, (const void *)kept.items, size),
                                kept.count - 1,
                                type,
                                frames.is_cut_short,
                                is_native && frames_are_runtimes(&frames),
                                is_native && frames_are_a_languages_own(&frames),
                                is_native && frames_are_allocators_heap(&frames),
                                history->origins.count};

        *slot = arena_copy(&history->arena, &origin, sizeof(origin));
    }
    text_close(&key);
    vector_close(&kept);
    vector_close(&frames);
    return *slot;
}

void origin_list_frames(const struct origin *origin, struct stack_frames *out)
{
    out->count = 0;
    if (origin->type)
        vector_push(out, (struct stack_frame){STACK_GROUP, .function = origin->type});
    for (size_t i = 0; i < origin->frame_count; i++)
        vector_push(out, *origin->frames[i]);
}

static struct amount total_of(const struct amount amounts[REACH_KINDS])
{
    struct amount total = {0};

    for (size_t reach = 0; reach < REACH_KINDS; reach++)
        amount_add(&total, amounts[reach]);
    return total;
}

struct building {
    struct report *report;
    struct history *history;
    struct table findings;  /* by origin */
    struct table processes; /* by pid */
};

static bool is_bookkeeping(const struct report *report, const struct origin *origin)
{
    report_for_each(heap, report->is_managed ? NULL : report->next) {
        const struct tracker *tracker = heap->history->tracker;

        for (size_t i = 0; tracker->is_bookkeeping && i < origin->frame_count; i++)
            if (tracker->is_bookkeeping(origin->frames[i]))
                return true;
    }
    return false;
}

static struct finding *finding_of(struct building *building, const struct snapshot_row *row)
{
    struct stack_record *record = record_of(building->history, row->stack);

    if (!record->origin)
        record->origin = name_stack(building->history, row->stack);

    void **slot =
        table_put(&building->findings, (const void *)&record->origin, sizeof(record->origin));
    struct finding *finding = *slot;

    if (!finding) {
        finding = *slot = ARENA_NEW(&building->report->arena, struct finding);
        finding->origin = record->origin;
        finding->is_bookkeeping = is_bookkeeping(building->report, record->origin);
        finding->is_running = !building->report->options->command;
        finding->newest_age_ns = UINT64_MAX;
        finding->samples = ARENA_ARRAY(&building->report->arena, double, TREND_SAMPLES + 1);
    }
    for (size_t i = 0; !record->is_merged && i < building->history->sample_count; i++)
        finding->samples[i] += record->bytes[i];
    record->is_merged = true;
    return finding;
}

static void add_row(struct building *building, const struct snapshot_row *row)
{
    struct finding *finding = finding_of(building, row);
    uint64_t now_ns = building->report->snapshot->now_ns;
    uint64_t start_ns = building->history->start_ns; /* trackers round times down */

    finding->samples[building->history->sample_count] += row->bytes_of_any_age;
    if (total_of(row->amounts).blocks == 0 || finding->origin->is_allocators)
        return;
    for (size_t reach = 0; reach < REACH_KINDS; reach++)
        amount_add(&finding->amounts[reach], row->amounts[reach]);
    finding->total = total_of(finding->amounts);
    vector_for_each(name, &row->names)
        vector_push_in(&building->report->arena, &finding->names, *name);
    finding->is_judged |= row->is_judged;
    if (row->trend.verdict > finding->trend.verdict)
        finding->trend = row->trend;
    else if (row->trend.verdict == finding->trend.verdict)
        finding->trend = (struct trend){
            row->trend.verdict, finding->trend.bytes_per_second + row->trend.bytes_per_second,
            MAX(finding->trend.doubt, row->trend.doubt)};
    finding->variance += row->variance;
    finding->oldest_age_ns = MAX(finding->oldest_age_ns, now_ns - MAX(row->oldest_ns, start_ns));
    finding->newest_age_ns = MIN(finding->newest_age_ns, now_ns - MAX(row->newest_ns, start_ns));
    if (finding->pids.count == 0 || vector_last(&finding->pids) != row->pid) {
        vector_push_in(&building->report->arena, &finding->pids, row->pid);
        vector_push_in(&building->report->arena, &finding->bytes_by_pid, 0);
    }
    vector_last(&finding->bytes_by_pid) += total_of(row->amounts).bytes;
}

static void judge(const struct building *building, struct finding *finding)
{
    const struct history *history = building->history;
    uint64_t times_ns[TREND_SAMPLES + 1];

    memcpy(times_ns, history->times_ns, sizeof(history->times_ns));
    times_ns[history->sample_count] = building->report->snapshot->now_ns;
    if (!building->report->options->shows_peak && !finding->is_judged)
        finding->trend = trend_judge(times_ns, finding->samples, history->sample_count + 1);
}

static bool is_set_apart(const struct report *report, const struct finding *finding)
{
    if (finding->origin->is_allocators ||
        (finding->is_bookkeeping && !report->options->shows_runtime))
        return true;
    return finding->origin->is_runtimes && !report->options->shows_runtime &&
           !(finding_is_growing(finding) && finding->total.blocks > LARGEST_RUNTIME_CACHE);
}

static void suppress(struct report *report, struct finding *finding, unsigned reaches,
                     struct amount *tally)
{
    for (size_t reach = 0; reach < REACH_KINDS; reach++) {
        if (reaches & REACH_BIT(reach)) {
            amount_add(tally, finding->amounts[reach]);
            amount_add(&report->suppressed, finding->amounts[reach]);
            finding->amounts[reach] = (struct amount){0};
        }
    }
    finding->suppressed_reaches |= reaches;
    finding->total = total_of(finding->amounts);
}

static void apply_rule(struct building *building, const struct suppression *rule)
{
    struct report *report = building->report;
    struct suppressed use = {rule->name};

    table_for_each(entry, &building->findings) {
        struct finding *finding = entry->value;

        if (finding->total.blocks > 0 && !is_set_apart(report, finding) &&
            suppression_matches(rule, finding->origin))
            suppress(report, finding, rule->reaches, &use.amount);
    }
    if (use.amount.blocks > 0)
        vector_push_in(&report->arena, &report->used_rules, use);
}

static bool has_directly_lost(const struct building *building)
{
    table_for_each(entry, &building->findings)
        if (((struct finding *)entry->value)->amounts[REACH_LOST].blocks > 0 &&
            !is_set_apart(building->report, entry->value))
            return true;
    return false;
}

/* As in the tools whose files these are, a rule for a lost block covers what hangs from it. */
static void apply_suppressions(struct building *building)
{
    bool had_directly_lost = has_directly_lost(building);

    vector_for_each(rule, &building->report->suppressions->rules)
        apply_rule(building, rule);
    if (had_directly_lost && !has_directly_lost(building))
        apply_rule(building, &(struct suppression){"(lost through suppressed blocks)",
                                                   REACH_BIT(REACH_INDIRECTLY_LOST)});
}

static bool is_unwalked(const struct origin *origin)
{
    const struct stack_frame *last =
        origin->frame_count ? origin->frames[origin->frame_count - 1] : NULL;

    return last && last->kind == STACK_GROUP && string_equals(last->function, UNWALKED_FRAME_NAME);
}

static void admit(struct report *report, struct finding *finding)
{
    if (is_set_apart(report, finding)) {
        amount_add(&report->runtimes, finding->total);
        report->has_languages_own |= finding->origin->is_languages || finding->is_bookkeeping;
    } else if (finding->total.blocks > 0) {
        for (size_t reach = 0; reach < REACH_KINDS; reach++)
            amount_add(&report->amounts[reach], finding->amounts[reach]);
        report->variance += finding->variance;
        if (is_unwalked(finding->origin))
            amount_add(&report->unwalked, finding->total);
        vector_push_in(&report->arena, &report->findings, finding);
    }
}

static void add_to_process(struct building *building, const struct snapshot_row *row)
{
    struct report *report = building->report;
    const struct finding *finding = finding_of(building, row);
    struct amount total = {0};

    for (size_t reach = 0; reach < REACH_KINDS; reach++)
        if (!(finding->suppressed_reaches & REACH_BIT(reach)))
            amount_add(&total, row->amounts[reach]);
    if (total.blocks == 0 || is_set_apart(report, finding))
        return;

    void **slot = table_put(&building->processes, &row->pid, sizeof(row->pid));

    if (!*slot) {
        struct process_total process = {row->pid,
                                        snapshot_process_name(report->snapshot, row->pid)};

        *slot = arena_copy(&report->arena, &process, sizeof(process));
        vector_push_in(&report->arena, &report->processes, *slot);
    }
    amount_add(&((struct process_total *)*slot)->total, total);
}

static void add_holdings(struct building *building, const struct holders *holders)
{
    struct report *report = building->report;

    report->held = ARENA_ARRAY(&report->arena, struct amount, holders->all.count + 1);
    vector_for_each(item, &holders->holdings) {
        const struct holding *holding = *item;
        const struct stack_record *record =
            table_get(&building->history->stacks, &holding->stack, sizeof(holding->stack));
        struct finding *finding =
            record ? table_get(&building->findings, (const void *)&record->origin,
                               sizeof(record->origin))
                   : NULL;

        if (finding ? is_set_apart(report, finding) ||
                          finding->suppressed_reaches & REACH_BIT(REACH_REACHABLE)
                    : !report->is_managed && holding->stack < OLDER_FIRST_STACK)
            continue;
        if (!holding->is_sampled)
            amount_add(&report->held[holding->holder->index], holding->amount);
        if (finding && holding->amount.bytes > finding->held_bytes) {
            finding->holder = holding->holder;
            finding->held_bytes = holding->amount.bytes;
        }
    }
}

int older_findings_compare(const void *left, const void *right)
{
    const struct older_finding *a = left;
    const struct older_finding *b = right;

    return ORDER(b->total.bytes, a->total.bytes) ?: strcmp(a->name, b->name);
}

static void add_older(struct report *report, const struct snapshot *snapshot)
{
    vector_for_each(group, &snapshot->older->groups) {
        const struct amount *amounts = (*group)->amounts;

        vector_push_in(&report->arena, &report->older,
                       {(*group)->name, total_of(amounts), amounts});
        for (size_t reach = 0; reach < REACH_KINDS; reach++)
            amount_add(&report->older_amounts[reach], amounts[reach]);
    }
    vector_for_each(item, &snapshot->holders->holdings) {
        uint64_t index = (*item)->stack - OLDER_FIRST_STACK;

        if (index < report->older.count &&
            (*item)->amount.bytes > report->older.items[index].held_bytes) {
            report->older.items[index].holder = (*item)->holder;
            report->older.items[index].held_bytes = (*item)->amount.bytes;
        }
    }
    vector_sort(&report->older, older_findings_compare);
    while (report->older.count > 0 && vector_last(&report->older).total.blocks == 0)
        report->older.count--;
}

static void account_for_residency(struct building *building)
{
    const struct snapshot *snapshot = building->report->snapshot;
    const struct residency *residency = &snapshot->residency;
    struct resident *out = &building->report->resident;
    double tracked = 0;
    uint64_t managed = 0;
    uint64_t older_managed = 0;

    vector_for_each(row, &snapshot->rows)
        if (table_get(&snapshot->resident_pids, &(*row)->pid, sizeof((*row)->pid)) &&
            !finding_of(building, *row)->origin->is_allocators &&
            !finding_of(building, *row)->is_bookkeeping)
            tracked += (*row)->bytes_of_any_age;
    report_for_each(heap, building->report->next) {
        managed += resident_of(heap->snapshot);
        older_managed += heap->history->first_resident ?: resident_of(heap->snapshot);
    }
    managed = MIN(managed, residency->anonymous);
    out->total = residency->anonymous + residency->files;
    out->files = residency->files;
    out->tracked = MIN(amount_rounded(tracked), residency->anonymous - managed);
    out->absent = amount_rounded(tracked) - out->tracked;
    out->older_managed = MIN(MIN(older_managed, managed), residency->older);
    out->newer_managed = managed - out->older_managed;
    out->older = out->older_managed + MIN(residency->older - MIN(residency->older, older_managed),
                                          residency->anonymous - managed - out->tracked);
    out->rest = residency->anonymous - out->tracked - out->older;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left;
    const struct finding *b = *(struct finding *const *)right;

    return ORDER(b->total.bytes, a->total.bytes) ?: ORDER(a->origin->serial, b->origin->serial);
}

static int compare_processes(const void *left, const void *right)
{
    const struct process_total *a = *(struct process_total *const *)left;
    const struct process_total *b = *(struct process_total *const *)right;

    return ORDER(b->total.bytes, a->total.bytes) ?: a->pid - b->pid;
}

static int compare_rows(const void *left, const void *right)
{
    return (*(struct snapshot_row *const *)left)->pid - (*(struct snapshot_row *const *)right)->pid;
}

static bool has_samples(const struct stack_record *record)
{
    for (size_t i = 0; i < TREND_SAMPLES; i++)
        if (record->bytes[i] != 0)
            return true;
    return false;
}

/* Each child has stacks of its own, so under a server that forks they never stop coming. */
static void forget_empty_records(struct history *history)
{
    VECTOR(uint64_t) empty = {0};

    table_for_each(entry, &history->stacks) {
        const struct stack_record *record = entry->value;

        if (!record->is_merged && !has_samples(record))
            vector_push(&empty, record->stack);
    }
    vector_for_each(stack, &empty)
        free(table_remove(&history->stacks, stack, sizeof(*stack)));
    vector_close(&empty);
}

void report_build(struct report *report, struct history *history)
{
    const struct snapshot *snapshot = report->snapshot;
    struct building building = {report, history};

    report->tracker_name = snapshot->tracker_name ? snapshot->tracker_name : history->tracker->name;
    report->history = history;
    report->sample_bytes =
        report->is_managed ? snapshot->sample_bytes : report->options->sample_bytes;
    report->elapsed_ns = snapshot->now_ns - history->start_ns;
    table_for_each(entry, &history->stacks)
        ((struct stack_record *)entry->value)->is_merged = false;
    vector_sort(&snapshot->rows, compare_rows);
    vector_for_each(row, &snapshot->rows)
        add_row(&building, *row);
    table_for_each(entry, &building.findings) {
        struct finding *finding = entry->value;

        judge(&building, finding);
        report->was_scanned |= finding->total.blocks > finding->amounts[REACH_UNKNOWN].blocks;
    }
    apply_suppressions(&building);
    table_for_each(entry, &building.findings)
        admit(report, entry->value);
    if (report->baseline)
        baseline_compare(report->baseline, report);
    vector_for_each(row, &snapshot->rows)
        add_to_process(&building, *row);
    if (snapshot->holders)
        add_holdings(&building, snapshot->holders);
    if (snapshot->older)
        add_older(report, snapshot);
    account_for_residency(&building);
    report->total = total_of(report->amounts);
    vector_sort(&report->findings, compare_findings);
    vector_sort(&report->processes, compare_processes);
    forget_empty_records(history);
    table_close(&building.findings);
    table_close(&building.processes);
}

int finding_compare_suspicion(const struct finding *a, const struct finding *b)
{
    return ORDER(MAX(b->trend.verdict, VERDICT_STEADY), MAX(a->trend.verdict, VERDICT_STEADY))
               ?: ORDER(a->trend.doubt, b->trend.doubt);
}

bool finding_leaks(const struct finding *finding)
{
    const struct amount *amounts = finding->amounts;

    return amounts[REACH_LOST].blocks > 0 || amounts[REACH_INDIRECTLY_LOST].blocks > 0 ||
           ((amounts[REACH_UNKNOWN].blocks > 0 || finding->is_running) &&
            finding_is_growing(finding));
}

size_t report_count_new_leaks(const struct report *report)
{
    size_t count = 0;

    vector_for_each(finding, &report->findings)
        count += finding_leaks(*finding) && !(*finding)->is_known;
    return count;
}

void report_close(struct report *report)
{
    arena_close(&report->arena);
}
