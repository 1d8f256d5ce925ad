/* sonde stacks' output, for people and for programs. */
#include <string.h>

#include "base/units.h"
#include "commands/stacks/groups.h"
#include "report/json.h"
#include "report/weighted_stacks.h"

enum {
    MOST_LISTED = 5,
};

static const struct {
    const char *word;
    const char *phrase;
} states[] = {
    [THREAD_UNSEEN] = {"unseen", "that could not be seen"},
    [THREAD_RUNNING] = {"running", "running"},
    [THREAD_RUNNABLE] = {"runnable", "waiting for a CPU"},
    [THREAD_SLEEPING] = {"sleeping", "sleeping"},
    [THREAD_UNINTERRUPTIBLE] = {"uninterruptible", "in an uninterruptible wait"},
    [THREAD_STOPPED] = {"stopped", "stopped"},
};

static void write_thread(const struct seen_thread *thread, struct text *out)
{
    text_printf(out, "  %d/%d  ", thread->pid, thread->tid);
    text_append_escaped(out, thread->name, strlen(thread->name));
    if (thread->uri) {
        text_append_string(out, "  ");
        text_append_escaped(out, thread->uri, strlen(thread->uri));
    }
    if (thread->request_ns)
        text_printf(out, "  for %s", units_format_duration(thread->request_ns).string);
    text_append_char(out, '\n');
}

static void write_group(const struct thread_group *group, bool lists_all, struct text *out)
{
    size_t count = group->threads.count;
    size_t listed = 0;

    text_printf(out, "\n%zu thread%s %s", count, plural(count), states[group->state].phrase);
    if (group->system_call)
        text_printf(out, " in %s", group->system_call);
    for (size_t i = group->frames.count; i > 0 && group->frames.items[i - 1].kind == STACK_GROUP;
         i--)
        text_printf(out, i == group->frames.count ? ", for %s" : ", %s",
                    group->frames.items[i - 1].function);
    text_append_char(out, '\n');
    while (listed < count &&
           (lists_all || listed < MOST_LISTED || group->threads.items[listed].uri))
        write_thread(&group->threads.items[listed++], out);
    if (listed < count)
        text_printf(out, "  and %zu more (--all lists them)\n", count - listed);
    vector_for_each(frame, &group->frames) {
        if (frame->kind == STACK_GROUP)
            continue;
        text_append_string(out, "        ");
        stack_frame_describe(frame, out);
        text_append_char(out, '\n');
    }
    if (group->frames.is_cut_short)
        text_append_string(out, "        [cut short]\n");
}

void thread_groups_write_text(const struct thread_groups *groups, struct text *out)
{
    text_printf(out, "%zu thread%s in %zu process%s\n", groups->thread_count,
                plural(groups->thread_count), groups->process_count,
                groups->process_count == 1 ? "" : "es");
    vector_for_each(group, &groups->all)
        write_group(*group, groups->lists_all, out);
}

static void write_json_thread(struct json *json, const struct seen_thread *thread)
{
    json_begin_object(json, NULL);
    json_signed(json, "pid", thread->pid);
    json_signed(json, "tid", thread->tid);
    json_text(json, "name", thread->name);
    if (thread->uri)
        json_text(json, "uri", thread->uri);
    if (thread->request_ns)
        json_unsigned(json, "request_ns", thread->request_ns);
    json_end_object(json);
}

static void write_json_frame(struct json *json, const struct stack_frame *frame)
{
    struct text label = {0};

    stack_frame_label(frame, &label);
    json_begin_object(json, NULL);
    json_text(json, "function", text_string(&label));
    json_text(json, "kind", frame_kind_name(frame->kind));
    if (frame->module)
        json_text(json, "module", frame->module);
    if (frame->file)
        json_text(json, "file", frame->file);
    if (frame->line)
        json_unsigned(json, "line", frame->line);
    json_end_object(json);
    text_close(&label);
}

static void write_json_group(struct json *json, const struct thread_group *group)
{
    json_begin_object(json, NULL);
    json_text(json, "state", states[group->state].word);
    json_text(json, "system_call", group->system_call);
    json_begin_array(json, "threads");
    vector_for_each(thread, &group->threads)
        write_json_thread(json, thread);
    json_end_array(json);
    json_begin_array(json, "frames");
    vector_for_each(frame, &group->frames)
        write_json_frame(json, frame);
    json_end_array(json);
    json_bool(json, "is_cut_short", group->frames.is_cut_short);
    json_end_object(json);
}

void thread_groups_write_json(const struct thread_groups *groups, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_begin_array(&json, "groups");
    vector_for_each(group, &groups->all)
        write_json_group(&json, *group);
    json_end_array(&json);
    json_end_object(&json);
}
