/* The report for programs. docs/leaks.md describes it; a change that breaks readers ups VERSION. */
#include "report/json.h"
#include "heap/reach/older.h"
#include "heap/report/holder_tree.h"
#include "heap/report/names.h"
#include "heap/report/reports.h"

enum {
    VERSION = 1,
};

static const char *const reach_names[REACH_KINDS] = {
    [REACH_REACHABLE] = "reachable",
    [REACH_POSSIBLY_LOST] = "possibly_lost",
    [REACH_INDIRECTLY_LOST] = "indirectly_lost",
    [REACH_LOST] = "lost",
};

static void write_figures(struct json *json, const struct report *report, struct amount amount)
{
    json_unsigned(json, weight_unit_name(report_unit(report)), amount_rounded(amount.bytes));
    if (!report->options->tracks_descriptors)
        json_unsigned(json, "blocks", amount_rounded(amount.blocks));
}

static void write_amount(struct json *json, const struct report *report, const char *name,
                         struct amount amount)
{
    json_begin_object(json, name);
    write_figures(json, report, amount);
    json_end_object(json);
}

static void write_classes(struct json *json, const struct report *report,
                          const struct amount amounts[REACH_KINDS])
{
    size_t last = report->options->tracks_descriptors ? REACH_LOST : REACH_REACHABLE;

    for (size_t reach = REACH_LOST; reach >= last; reach--)
        write_amount(json, report, reach_names[reach], amounts[reach]);
}

static void write_reaches(struct json *json, const struct report *report,
                          const struct amount amounts[REACH_KINDS])
{
    if (report->was_scanned)
        write_classes(json, report, amounts);
}

static void write_frame(struct json *json, const struct stack_frame *frame, struct text *label)
{
    text_truncate(label, 0);
    stack_frame_label(frame, label);
    json_begin_object(json, NULL);
    json_text(json, "label", text_string(label));
    json_text(json, "function", frame->function);
    json_text(json, "file", frame->file);
    json_unsigned(json, "line", frame->line);
    if (frame->column)
        json_unsigned(json, "column", frame->column);
    json_text(json, "module", frame->module);
    json_unsigned(json, "address", frame->address);
    json_bool(json, "inlined", frame->is_inlined);
    json_end_object(json);
}

static void write_finding(struct json *json, const struct report *report,
                          const struct finding *finding)
{
    struct text label = {0};

    json_begin_object(json, NULL);
    if (finding->origin->type)
        json_text(json, "type", finding->origin->type);
    write_figures(json, report, finding->total);
    if (report->is_managed)
        json_unsigned(json, "error_bytes", sampling_error(finding->variance));
    write_reaches(json, report, finding->amounts);
    json_unsigned(json, "oldest_ns", finding->oldest_age_ns);
    json_unsigned(json, "newest_ns", finding->newest_age_ns);
    json_text(json, "verdict", verdict_name(finding->trend.verdict));
    if (report->options->tracks_descriptors) {
        json_signed(json, "descriptors_per_hour",
                    (int64_t)(finding->trend.bytes_per_second * 3600));
        names_as_json(finding, json);
    } else {
        json_signed(json, "bytes_per_second", (int64_t)finding->trend.bytes_per_second);
    }
    if (report->baseline)
        json_bool(json, "new", finding_leaks(finding) && !finding->is_known);
    if (finding->holder)
        holder_write_json_path(finding->holder, "held_by", json);
    json_begin_array(json, "pids");
    vector_for_each(pid, &finding->pids)
        json_signed(json, NULL, *pid);
    json_end_array(json);
    json_bool(json, "cut_short", finding->origin->is_cut_short);
    json_begin_array(json, "frames");
    for (size_t i = 0; i < finding->origin->frame_count; i++)
        write_frame(json, finding->origin->frames[i], &label);
    json_end_array(json);
    json_end_object(json);
    text_close(&label);
}

static int compare_claims(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left;
    const struct finding *b = *(struct finding *const *)right;

    return finding_compare_suspicion(a, b) ?: ORDER(b->total.bytes, a->total.bytes) ?: ORDER(a->origin->serial, b->origin->serial);
}

/* Largest first, but those that grow have the first claim on the places that --top allows. */
static void write_findings(struct json *json, const struct report *report)
{
    size_t places = MIN(report->options->top ?: UINT64_MAX, report->findings.count);
    VECTOR(struct finding *) claims = {0};

    vector_for_each(finding, &report->findings)
        vector_push(&claims, *finding);
    vector_sort(&claims, compare_claims);
    json_begin_array(json, "stacks");
    vector_for_each(finding, &report->findings)
        if (compare_claims(finding, &claims.items[places - 1]) <= 0)
            write_finding(json, report, *finding);
    vector_close(&claims);
    json_end_array(json);
}

static void write_processes(struct json *json, const struct report *report)
{
    json_begin_array(json, "processes");
    vector_for_each(process, &report->processes) {
        json_begin_object(json, NULL);
        json_signed(json, "pid", (*process)->pid);
        json_text(json, "name", (*process)->name);
        write_figures(json, report, (*process)->total);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_suppressed(struct json *json, const struct report *report)
{
    json_begin_object(json, "suppressed");
    write_figures(json, report, report->suppressed);
    json_begin_array(json, "rules");
    vector_for_each(use, &report->used_rules) {
        json_begin_object(json, NULL);
        json_text(json, "name", use->rule);
        write_figures(json, report, use->amount);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_resident(struct json *json, const struct report *report)
{
    const struct resident *resident = &report->resident;

    json_begin_object(json, "resident");
    json_unsigned(json, "bytes", resident->total);
    json_unsigned(json, "tracked", resident->tracked);
    json_unsigned(json, "older", resident->older);
    json_unsigned(json, "files", resident->files);
    json_unsigned(json, "rest", resident->rest);
    json_unsigned(json, "not_resident", resident->absent);
    if (report->next)
        json_unsigned(json, "managed", resident->older_managed + resident->newer_managed);
    json_end_object(json);
}

static void write_fullest(struct json *json, const struct descriptor_use *use)
{
    json_begin_object(json, "fullest");
    json_signed(json, "pid", use->pid);
    json_unsigned(json, "open", use->open);
    json_unsigned(json, "limit", use->limit);
    json_end_object(json);
}

static void write_older(struct json *json, const struct report *report)
{
    json_begin_object(json, "older");
    write_classes(json, report, report->older_amounts);
    json_text(json, "unread_allocator", report->snapshot->older->unread_allocator);
    json_unsigned(json, "unread_bytes", report->snapshot->older->unread_bytes);
    json_begin_array(json, "groups");
    for (size_t i = 0; i < MIN(report->older.count, report->options->top ?: UINT64_MAX); i++) {
        const struct older_finding *group = &report->older.items[i];

        json_begin_object(json, NULL);
        json_text(json, "name", group->name);
        write_figures(json, report, group->total);
        write_classes(json, report, group->amounts);
        if (group->holder)
            holder_write_json_path(group->holder, "held_by", json);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_heap(struct json *json, const struct report *report)
{
    json_unsigned(json, "elapsed_ns", report->elapsed_ns);
    json_unsigned(json, "sample_bytes", report->sample_bytes);
    if (report->options->shows_peak)
        json_bool(json, "peak", true);
    write_figures(json, report, report->total);
    write_reaches(json, report, report->amounts);
    if (report->snapshot->fullest.pid)
        write_fullest(json, &report->snapshot->fullest);
    if (!report->is_managed && !report->options->tracks_descriptors)
        write_amount(json, report, "runtime", report->runtimes);
    if (report->unwalked.blocks > 0)
        write_amount(json, report, "without_language_frames", report->unwalked);
    if (report->options->suppression_paths.count)
        write_suppressed(json, report);
    json_begin_object(json, "drops");
    vector_for_each(drop, &report->snapshot->drops)
        json_unsigned(json, drop->key, drop->count);
    json_end_object(json);
    if (report->resident.total)
        write_resident(json, report);
    if (report->held && report->is_final)
        holder_tree_as_json(report, json);
    if (report->snapshot->older && report->is_final)
        write_older(json, report);
    write_processes(json, report);
    write_findings(json, report);
}

static void write_managed(struct json *json, const struct report *first)
{
    json_begin_array(json, "managed");
    report_for_each(heap, first) {
        json_begin_object(json, NULL);
        json_text(json, "heap", heap->history->tracker->name);
        json_unsigned(json, "error_bytes", sampling_error(heap->variance));
        json_unsigned(json, "used_bytes", heap->snapshot->figures.used);
        json_unsigned(json, "committed_bytes", heap->snapshot->figures.committed);
        json_text(json, "caveat", heap->snapshot->caveat);
        write_heap(json, heap);
        json_end_object(json);
    }
    json_end_array(json);
}

void report_as_json(const struct report *report, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_text(&json, "format", "sonde-leaks");
    json_unsigned(&json, "version", VERSION);
    json_text(&json, "tracker", report->tracker_name);
    json_bool(&json, "final", report->is_final);
    write_heap(&json, report);
    if (report->next)
        write_managed(&json, report->next);
    json_end_object(&json);
}
