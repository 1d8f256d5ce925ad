/* Threads are alike if their states, system calls and frames read the same. */
#include "commands/stacks/groups.h"

#include "arch/system_calls.h"
#include "report/stack_report.h"

static const char *system_call_name(const struct thread_view *view)
{
    for (const struct system_call *call = system_calls; call->name; call++)
        if (view->state != THREAD_UNSEEN && view->system_call >= 0 &&
            call->numbers[ABI_NATIVE] == view->system_call)
            return call->name;
    return NULL;
}

void thread_groups_add(struct thread_groups *groups, struct stacks *stacks,
                       const struct seen_thread *thread, const struct thread_view *view)
{
    struct thread_group fresh = {(enum thread_state)view->state, system_call_name(view)};
    struct text doing = {0};

    stacks_name(stacks, view->stack, STACK_SOURCE, &fresh.frames);
    if (!groups->shows_native) {
        stack_report_fold_interpreter(&fresh.frames);
        stack_report_fold_runtime(&fresh.frames);
    }
    text_printf(&doing, "%d %s %d", fresh.state, fresh.system_call ?: "",
                fresh.frames.is_cut_short);
    vector_for_each(frame, &fresh.frames) {
        text_append_char(&doing, '\n');
        stack_frame_describe(frame, &doing);
    }

    struct thread_group **group = (void *)table_put_string(&groups->by_doing, doing.bytes);

    if (*group) {
        vector_close(&fresh.frames);
    } else {
        *group = arena_copy(&groups->arena, &fresh, sizeof(fresh));
        vector_push_in(&groups->arena, &groups->all, *group);
    }
    vector_push_in(&groups->arena, &(*group)->threads, *thread);
    groups->thread_count++;
    text_close(&doing);
}

static int compare_threads(const void *left, const void *right)
{
    const struct seen_thread *a = left;
    const struct seen_thread *b = right;

    return ORDER(b->uri != NULL, a->uri != NULL)     ?: ORDER(b->request_ns, a->request_ns)
                                                     ?: ORDER(a->tid, b->tid);
}

static int interest_of(const struct thread_group *group)
{
    bool is_held_up = group->state != THREAD_SLEEPING;
    bool is_in_language = false;

    vector_for_each(frame, &group->frames) {
        is_in_language |= stack_kind_is_language(frame->kind);
        is_held_up |= frame->kind == STACK_GROUP;
    }
    return 2 * is_held_up + is_in_language;
}

static int compare_groups(const void *left, const void *right)
{
    const struct thread_group *a = *(struct thread_group *const *)left;
    const struct thread_group *b = *(struct thread_group *const *)right;
    int by_first_thread = compare_threads(a->threads.items, b->threads.items);

    if (a->threads.items[0].uri || b->threads.items[0].uri)
        return by_first_thread;
    return ORDER(interest_of(b), interest_of(a)) ?: ORDER(b->threads.count, a->threads.count)
                                                 ?: by_first_thread;
}

void thread_groups_sort(struct thread_groups *groups)
{
    vector_for_each(group, &groups->all)
        vector_sort(&(*group)->threads, compare_threads);
    vector_sort(&groups->all, compare_groups);
}

void thread_groups_close(struct thread_groups *groups)
{
    vector_for_each(group, &groups->all)
        vector_close(&(*group)->frames);
    table_close(&groups->by_doing);
    arena_close(&groups->arena);
}
