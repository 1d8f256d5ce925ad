/* The report for people: totals, then the stacks that grow and the largest, class by class. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "heap/reach/older.h"
#include "heap/report/frames.h"
#include "heap/report/holder_tree.h"
#include "heap/report/names.h"
#include "heap/report/reports.h"

enum {
    USUAL_TOP = 10,
    READABLE_BYTES = 10000,
};

struct section {
    const char *title;
    unsigned reaches;
};

static const struct section sections[] = {
    {"Lost", REACH_BIT(REACH_LOST) | REACH_BIT(REACH_INDIRECTLY_LOST)},
    {"Possibly lost", REACH_BIT(REACH_POSSIBLY_LOST)},
    {"Still reachable", REACH_BIT(REACH_REACHABLE)},
    {"In running processes", REACH_BIT(REACH_UNKNOWN)},
};

struct entry {
    const struct finding *finding;
    struct amount amount;
};

static void write_amount(const struct report *report, struct amount amount, struct text *out)
{
    uint64_t bytes = amount_rounded(amount.bytes);
    uint64_t blocks = amount_rounded(amount.blocks);

    if (report->options->tracks_descriptors) {
        text_printf(out, "%" PRIu64 " descriptor%s", blocks, plural(blocks));
        return;
    }
    text_printf(out, "%" PRIu64 " byte%s", bytes, plural(bytes));
    if (bytes >= READABLE_BYTES)
        text_printf(out, " (%s)", units_format_size(bytes).string);
    text_printf(out, " in %" PRIu64 " block%s", blocks, plural(blocks));
}

static struct amount amount_in(const struct amount amounts[REACH_KINDS], unsigned reaches)
{
    struct amount total = {0};

    for (size_t reach = 0; reach < REACH_KINDS; reach++)
        if (reaches & REACH_BIT(reach))
            amount_add(&total, amounts[reach]);
    return total;
}

static uint64_t top_of(const struct report *report)
{
    uint64_t top = report->options->top;

    if (top == LEAKS_TOP_NOT_GIVEN)
        return USUAL_TOP;
    return top ? top : UINT64_MAX;
}

static void write_resident(const struct report *report, struct text *out)
{
    const struct resident *resident = &report->resident;

    text_printf(out,
                "  Resident: %s = %s tracked + %s from before tracking + %s of files and shared "
                "memory\n   ",
                units_format_size(resident->total).string,
                units_format_size(resident->tracked).string,
                units_format_size(resident->older - resident->older_managed).string,
                units_format_size(resident->files).string);
    if (report->next)
        text_printf(out, " + %s of the %s",
                    units_format_size(resident->older_managed + resident->newer_managed).string,
                    report->next->next ? "managed heaps" : report->next->history->tracker->title);
    text_printf(out, " + %s of the allocator's free space and overhead, stacks and globals.\n",
                units_format_size(resident->rest - resident->newer_managed).string);
    if (resident->absent)
        text_printf(
            out, "    Another %s that is tracked is untouched, swapped out or mapped from files.\n",
            units_format_size(resident->absent).string);
}

static void write_runtimes_word(const struct snapshot *snapshot, struct text *out)
{
    if (snapshot->figures.used) {
        text_printf(out, "  The runtime counts %s in use, of any age",
                    units_format_size(snapshot->figures.used).string);
        if (snapshot->figures.committed)
            text_printf(out, ", and has taken %s from the system",
                        units_format_size(snapshot->figures.committed).string);
        text_append_string(out, ".\n");
    }
    if (!snapshot->figures.used && snapshot->figures.committed)
        text_printf(out, "  The heap has taken %s from the system, and %s of that is resident.\n",
                    units_format_size(snapshot->figures.committed).string,
                    units_format_size(snapshot->figures.resident).string);
    if (snapshot->caveat)
        text_printf(out, "  %s\n", snapshot->caveat);
}

static void write_accepted(const struct report *report, struct text *out)
{
    size_t known = 0;

    if (report->options->suppression_paths.count) {
        text_append_string(out, "  Suppressed: another ");
        write_amount(report, report->suppressed, out);
        text_append_string(out, ".\n");
    }
    vector_for_each(use, &report->used_rules) {
        text_append_string(out, "    ");
        write_amount(report, use->amount, out);
        text_printf(out, " by %s\n", use->rule);
    }
    vector_for_each(finding, &report->findings)
        known += finding_leaks(*finding) && (*finding)->is_known;
    if (report->options->baseline_path && !report->baseline)
        text_append_string(out, "  The baseline lacks this heap, so none of it counts as new.\n");
    if (report->baseline)
        text_printf(out, "  Stacks that leak: %zu new, %zu in the baseline.\n",
                    report_count_new_leaks(report), known);
}

static void write_summary(const struct report *report, struct text *out)
{
    const struct leaks_options *options = report->options;
    const struct descriptor_use *fullest = &report->snapshot->fullest;

    text_printf(out, "%s %s: %s", options->shows_peak ? "At the peak of" : "Outstanding after",
                units_format_duration(report->elapsed_ns).string,
                report->sample_bytes ? "about " : "");
    write_amount(report, report->total, out);
    text_printf(out, ", from %zu stack%s\n", report->findings.count,
                plural(report->findings.count));
    if (report->sample_bytes) {
        text_printf(out, "  Estimated from one sample in every %s allocated",
                    units_format_size(report->sample_bytes).string);
        if (report->is_managed)
            text_printf(out, ": right to within %s, 19 times in 20",
                        units_format_size(sampling_error(report->variance)).string);
        text_append_string(out, ".\n");
    }
    if (options->older_than_ns)
        text_printf(out, "  Only %s older than %s.\n",
                    options->tracks_descriptors ? "those" : "blocks",
                    units_format_duration(options->older_than_ns).string);
    if (options->min_size)
        text_printf(out, "  Only blocks of %s or more.\n",
                    units_format_size(options->min_size).string);
    if (report->runtimes.blocks > 0) {
        text_append_string(out, report->has_languages_own
                                    ? "  The language's runtime and the C library keep another "
                                    : "  The C and C++ libraries keep another ");
        write_amount(report, report->runtimes, out);
        text_append_string(out, " (--show-runtime).\n");
    }
    if (report->unwalked.blocks > 0) {
        text_append_string(out, "  To keep the cost down, only native frames were taken for ");
        write_amount(report, report->unwalked, out);
        text_append_string(
            out, ".\n    Stacks with the same native frames are a sample of their lines.\n");
    }
    if (report->resident.total)
        write_resident(report, out);
    write_runtimes_word(report->snapshot, out);
    if (fullest->pid)
        text_printf(out,
                    "  Process %d has %" PRIu64 " open in all, and its limit is %" PRIu64 ".\n",
                    fullest->pid, fullest->open, fullest->limit);
    write_accepted(report, out);
    vector_for_each(drop, &report->snapshot->drops)
        if (drop->count)
            text_printf(out, "  Incomplete: %" PRIu64 " %s.\n", drop->count, drop->what);
}

static void write_processes(const struct report *report, struct text *out)
{
    if (report->processes.count < (report->options->in_kernel ? 1 : 2))
        return;

    bool has_blocks = !report->options->tracks_descriptors;

    text_printf(out, "\n%8s  %-16s %14s%s\n", "PID", "PROCESS",
                has_blocks ? "BYTES" : "DESCRIPTORS", has_blocks ? "     BLOCKS" : "");
    for (size_t i = 0; i < report->processes.count && i < top_of(report); i++) {
        const struct process_total *process = report->processes.items[i];

        text_printf(out, "%8d  %-16s %14" PRIu64, process->pid, process->name,
                    amount_rounded(process->total.bytes));
        if (has_blocks)
            text_printf(out, " %10" PRIu64, amount_rounded(process->total.blocks));
        text_append_char(out, '\n');
    }
    if (report->processes.count > top_of(report))
        text_printf(out, "%8s  and %" PRIu64 " more\n", "",
                    report->processes.count - top_of(report));
}

static void write_frame(const struct stack_frame *frame, struct text *out)
{
    text_append_string(out, "      ");
    if (frame->function && frame->file && frame->line)
        text_printf(out, "%s at %s:%u", frame->function, frame->file, frame->line);
    else
        stack_frame_describe(frame, out);
    text_append_string(out, frame->is_inlined ? " (inlined)\n" : "\n");
}

/* Of a run of a standard library's frames, only the one that the program called says much. */
static void write_frames(const struct report *report, const struct origin *origin, struct text *out)
{
    for (size_t at = 0; at < origin->frame_count;) {
        size_t end = at;

        while (!report->options->shows_all_frames && end < origin->frame_count &&
               frame_is_standard(origin->frames[end]))
            end++;

        size_t folded = end - at - (end > at && end < origin->frame_count);

        if (folded > 1 && folded < origin->frame_count) {
            text_printf(out, "      (%zu frames of standard libraries)\n", folded);
            at += folded;
        }
        for (; at <= end && at < origin->frame_count; at++)
            write_frame(origin->frames[at], out);
    }
}

static void write_entry(const struct report *report, const struct section *section,
                        const struct entry *entry, struct text *out)
{
    const struct finding *finding = entry->finding;
    struct amount indirect =
        amount_in(finding->amounts, section->reaches & REACH_BIT(REACH_INDIRECTLY_LOST));
    double growth = finding->trend.bytes_per_second;

    text_append_string(out, "\n  ");
    write_amount(report, entry->amount, out);
    if (finding->origin->type)
        text_printf(out, report->options->tracks_descriptors ? " (%s)" : " of %s",
                    finding->origin->type);
    if (indirect.blocks > 0)
        text_printf(out, " (%" PRIu64 " through other lost blocks)",
                    amount_rounded(indirect.blocks));
    if (!report->options->shows_peak)
        text_printf(out, ", oldest %s", units_format_duration(finding->oldest_age_ns).string);
    if (finding->trend.verdict != VERDICT_UNKNOWN)
        text_printf(out, ", %s", verdict_name(finding->trend.verdict));
    if (finding_is_growing(finding) && report->options->tracks_descriptors)
        text_printf(out, growth < 1 ? " by %.2g/s" : " by %.0f/s", MAX(growth, 0));
    else if (finding_is_growing(finding))
        text_printf(out, " by %s/s", units_format_size(ceil(MAX(growth, 0))).string);
    if (report->baseline && finding_leaks(finding))
        text_append_string(out, finding->is_known ? ", in the baseline" : ", new");
    if (report->processes.count > 1 && finding->pids.count == 1)
        text_printf(out, ", in process %d", finding->pids.items[0]);
    else if (finding->pids.count > 1)
        text_printf(out, ", in %zu processes", finding->pids.count);
    text_append_char(out, '\n');

    if (finding->holder && !(section->reaches & REACH_BIT(REACH_LOST))) {
        text_append_string(out, "    held by ");
        holder_write_path(finding->holder, out);
        text_append_char(out, '\n');
    }
    names_as_text(finding, out);
    write_frames(report, finding->origin, out);
    if (finding->origin->frame_count == 0)
        text_append_string(out, "      (no stack)\n");
    else if (finding->origin->is_cut_short)
        text_append_string(out, "      (cut short)\n");
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    if (a->finding->is_known != b->finding->is_known)
        return ORDER(a->finding->is_known, b->finding->is_known);
    return finding_compare_suspicion(a->finding, b->finding) ?: ORDER(b->amount.bytes, a->amount.bytes)
               ?: ORDER(a->finding->origin->serial, b->finding->origin->serial);
}

static void write_section(const struct report *report, const struct section *section,
                          struct text *out)
{
    VECTOR(struct entry) entries = {0};
    struct amount rest = {0};
    double smallest_shown = INFINITY;
    bool are_smaller = true;

    vector_for_each(finding, &report->findings) {
        struct entry entry = {*finding, amount_in((*finding)->amounts, section->reaches)};

        if (entry.amount.blocks > 0)
            vector_push(&entries, entry);
    }
    vector_sort(&entries, compare_entries);
    if (report->was_scanned && (entries.count > 0 || section == sections)) {
        text_printf(out, "\n%s: ",
                    report->options->tracks_descriptors && section == sections ? "Open at exit"
                                                                               : section->title);
        write_amount(report, amount_in(report->amounts, section->reaches), out);
        text_append_char(out, '\n');
    }
    for (size_t i = 0; i < entries.count; i++) {
        if (i < top_of(report)) {
            write_entry(report, section, &entries.items[i], out);
            smallest_shown = MIN(smallest_shown, entries.items[i].amount.bytes);
        } else {
            amount_add(&rest, entries.items[i].amount);
            are_smaller &= entries.items[i].amount.bytes <= smallest_shown;
        }
    }
    if (entries.count > top_of(report)) {
        text_append_string(out, "\n  and ");
        write_amount(report, rest, out);
        text_printf(out, " from %s stacks (--top %zu)\n", are_smaller ? "smaller" : "other",
                    entries.count);
    }
    vector_close(&entries);
}

static void write_older_section(const struct report *report, const struct section *section,
                                struct text *out)
{
    VECTOR(struct older_finding) groups = {0};

    vector_for_each(group, &report->older) {
        vector_push(&groups, *group);
        vector_last(&groups).total = amount_in(group->amounts, section->reaches);
        groups.count -= vector_last(&groups).total.blocks == 0;
    }
    vector_sort(&groups, older_findings_compare);
    if (groups.count > 0 || section == sections) {
        text_printf(out, "  %s: ", section->title);
        write_amount(report, amount_in(report->older_amounts, section->reaches), out);
        text_append_char(out, '\n');
    }
    for (size_t i = 0; i < groups.count && i < top_of(report); i++) {
        text_append_string(out, "    ");
        write_amount(report, groups.items[i].total, out);
        text_printf(out, " of %s", groups.items[i].name);
        if (groups.items[i].holder && !(section->reaches & REACH_BIT(REACH_LOST))) {
            text_append_string(out, ", held by ");
            holder_write_path(groups.items[i].holder, out);
        }
        text_append_char(out, '\n');
    }
    if (groups.count > top_of(report))
        text_printf(out, "    and %" PRIu64 " more\n", groups.count - top_of(report));
    vector_close(&groups);
}

static void write_older(const struct report *report, struct text *out)
{
    const struct older_blocks *older = report->snapshot->older;

    if (report->older.count || older->unread_allocator || older->unread_bytes)
        text_printf(out, "\nOlder than tracking%s, and so without stacks:\n",
                    report->sample_bytes ? " or not sampled" : "");
    if (older->unread_allocator)
        text_printf(out,
                    "  Not counted: the blocks of %s, whose records sonde can't read.\n"
                    "  Paths lead through them, and they are part of the %s of anonymous memory "
                    "that is not tracked.\n",
                    older->unread_allocator,
                    units_format_size(report->resident.older + report->resident.rest).string);
    if (older->unread_bytes)
        text_printf(out, "  Not counted: %s of heap that was being changed, or is in pieces.\n",
                    units_format_size(older->unread_bytes).string);
    for (size_t i = 0; report->older.count && i < COUNT_OF(sections); i++)
        write_older_section(report, &sections[i], out);
}

static double growing_bytes(const struct report *report, enum reach reach)
{
    double bytes = 0;

    vector_for_each(finding, &report->findings)
        if (finding_is_growing(*finding) && (*finding)->is_running)
            bytes += (*finding)->amounts[reach].bytes;
    return bytes;
}

static void write_heap(const struct report *report, struct text *out)
{
    /* A cache that points into the middle of its blocks must not come before a leak that is held.
     */
    bool is_held_first =
        growing_bytes(report, REACH_REACHABLE) > growing_bytes(report, REACH_POSSIBLY_LOST);
    const size_t order[COUNT_OF(sections)] = {0, 1 + is_held_first, 2 - is_held_first, 3};

    write_summary(report, out);
    write_processes(report, out);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        write_section(report, &sections[order[i]], out);
    if (report->snapshot->older)
        write_older(report, out);
    if (report->held)
        holder_tree_as_text(report, top_of(report), out);
}

void report_as_text(const struct report *report, struct text *out)
{
    report_for_each(heap, report->next) {
        text_printf(out, "%s== %s ==\n", heap == report->next ? "" : "\n",
                    heap->history->tracker->title);
        write_heap(heap, out);
    }
    if (report->next && !report->is_absent)
        text_append_string(out, "\n== Native heap ==\n");
    if (!report->is_absent)
        write_heap(report, out);
    if (!report->is_final)
        text_append_char(out, '\n');
}
