/* Notes what a thread is doing: in the thread itself, or as its stand-in while it is asleep. */
#include "abi/stand_in.h"
#include "abi/thread_view.h"
#include "stacks/walker.h"

enum {
    TASK_INTERRUPTIBLE = 1,
    TASK_UNINTERRUPTIBLE = 2,
    TASK_STOPPED_OR_TRACED = 4 | 8,
    HASHED_WORDS = 32,
};

DEFINE_MAP(stand_in, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct stand_in), 1, BPF_F_MMAPABLE);
DEFINE_MAP(thread_views, BPF_MAP_TYPE_HASH, sizeof(__u32), sizeof(struct thread_view), 1 << 17,
           BPF_F_NO_PREALLOC);
DEFINE_MAP(thread_drafts, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct thread_view),
           ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(viewed_processes, BPF_MAP_TYPE_HASH, sizeof(__u32), sizeof(__u8), 1 << 15,
           BPF_F_NO_PREALLOC);

#define DECLARE_REQUEST(name, NAME)                      \
    ROUTINE name##_request_uri(struct workspace *space); \
    ROUTINE name##_request_start(struct workspace *space);
FOR_EACH_LANGUAGE_WITH_REQUESTS(DECLARE_REQUEST)

/* Of the string at a kernel address; 0 for an empty one. */
ROUTINE thread_view_hash(struct workspace *space, __u64 string)
{
    __u64 hash = 0;

    (void)space;
    for (unsigned i = 0; i < HASHED_WORDS; i++) {
        __u64 words[2] = {0};
        long size = bpf_probe_read_kernel_str(words, sizeof(*words) + 1,
                                              (const void *)(string + i * sizeof(*words)));

        if (size <= 1)
            break;
        hash = stack_mix(hash, words[0]);
        if (size <= (long)sizeof(*words))
            break;
    }
    return hash;
}

static __always_inline enum thread_state state_off_cpu(__u64 task)
{
    __u32 state = KERNEL_WORD(task, task_struct, __state);

    if (state & TASK_STOPPED_OR_TRACED)
        return THREAD_STOPPED;
    if (state & TASK_UNINTERRUPTIBLE)
        return THREAD_UNINTERRUPTIBLE;
    return state & TASK_INTERRUPTIBLE ? THREAD_SLEEPING : THREAD_RUNNABLE;
}

#define ASK_FOR_REQUEST(name, NAME)                                                 \
    if (!view->uri[0]) {                                                            \
        __u64 uri = name##_request_uri(space);                                      \
                                                                                    \
        bpf_probe_read_kernel_str(view->uri, sizeof(view->uri), (const void *)uri); \
        view->uri_hash = thread_view_hash(space, uri);                              \
        view->request_start = name##_request_start(space);                          \
    }

/* It follows a walk, whose registers it reads. */
static __always_inline struct thread_view *draft(struct workspace *space, __u64 stack)
{
    __u32 slot = space->slot;
    struct thread_view *view = bpf_map_lookup_elem(&thread_drafts, &slot);
    const struct stack_walk *walk = stack_walk_of(space);
    __u64 task = bpf_get_current_task();

    if (!view || !walk)
        return NULL;
    view->stack = stack;
    view->state = state_off_cpu(task);
    view->system_call = kernel_word(walk->registers + CONSTANT(SYSTEM_CALL_NUMBER));
    bpf_probe_read_kernel(view->name, sizeof(view->name),
                          (const void *)(task + KERNEL_OFFSET(task_struct, comm)));
    view->uri[0] = '\0';
    FOR_EACH_LANGUAGE_WITH_REQUESTS(ASK_FOR_REQUEST)
    return view;
}

ROUTINE thread_view_is_wanted(struct workspace *space, __u64 pid)
{
    __u32 key = pid;

    (void)space;
    return bpf_map_lookup_elem(&viewed_processes, &key) != NULL;
}

ROUTINE thread_view_note(struct workspace *space, __u64 has_walked, __u64 is_running)
{
    stack_push_lock(space, has_walked && !is_running);

    struct thread_view *view = space && has_walked ? draft(space, stack_intern(space)) : NULL;

    if (!view)
        return 0;

    __u32 tid = task_current_tid(space);

    if (is_running)
        view->state = THREAD_RUNNING;
    if (bpf_map_update_elem(&thread_views, &tid, view, BPF_ANY) != 0)
        count_drop(space, DROP_DYNAMIC_VARIABLE);
    return 0;
}

/* Makes the task the current one. False if it is on a CPU, where its saved registers are stale. */
ROUTINE stand_in_for(struct workspace *space, __u64 task, __u64 own_task)
{
    struct stand_in *standing = bpf_map_lookup_elem(&stand_in, &(__u32){0});

    (void)space;
    if (!standing || !task)
        return false;
    standing->task = task;
    standing->pid_and_tid =
        KERNEL_WORD(task, task_struct, tgid) << 32 | (__u32)KERNEL_WORD(task, task_struct, pid);
    standing->stack_distance =
        KERNEL_WORD(task, task_struct, stack) - KERNEL_WORD(own_task, task_struct, stack);
    return !KERNEL_HAS(task_struct, on_cpu) || !(__u8)KERNEL_WORD(task, task_struct, on_cpu);
}

/* Until the mirror is whole, a run only shows which memory is wanted. */
ROUTINE thread_view_as_stand_in(struct workspace *space, __u64 has_walked)
{
    const struct stand_in *standing = bpf_map_lookup_elem(&stand_in, &(__u32){0});

    if (!space || !standing)
        return 0;
    if (OPTIONAL_CONSTANT(VIEWS_SHOW_LOCKS))
        stack_push_lock(space, has_walked);

    __u32 tid = task_current_tid(space);
    const struct thread_view *view =
        draft(space, standing->is_mirror_whole && has_walked ? stack_intern(space) : 0);

    if (view && standing->is_mirror_whole)
        bpf_map_update_elem(&thread_views, &tid, view, BPF_NOEXIST);
    return 0;
}
