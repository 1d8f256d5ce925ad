/*
 * Finds the current thread's PyThreadState in its interpreter's list, which works whether or not it
 * holds the GIL, and needs no knowledge of the C library. A hint saves the search the next time.
 */
#include "languages/python/arch/thread.h"
#include "languages/python/frames/walk.h"

enum {
    HINTS = 4096,
};

struct hint {
    __u64 key;
    __u64 thread;
};

DEFINE_MAP(python_thread_hints, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct hint), .max_entries = HINTS);

static __always_inline struct hint *hint_of(const struct python_walk *python)
{
    __u32 index = python->hint_key % HINTS;

    return bpf_map_lookup_elem(&python_thread_hints, &index);
}

/* One without frames may have been freed, or be waiting for a new thread to adopt it. */
static __always_inline bool take_if_running_here(struct python_walk *python)
{
    struct python_reader *reader = &python->reader;

    if (python_word(reader, python->thread + reader->view.layout.threads.thread_id) ==
        python->thread_id)
        python->next_frame = python_innermost_frame(reader, python->thread);
    return python->next_frame != 0;
}

static __always_inline bool enter_interpreter(struct python_walk *python)
{
    struct python_reader *reader = &python->reader;
    const struct python_thread_layout *layout = &reader->view.layout.threads;
    __u64 interpreter = python->next_interpreter;

    python->next_interpreter = python_word(reader, interpreter + layout->interpreter_next);
    python->next_thread = python_word(reader, interpreter + layout->interpreter_threads);
    python->hint_key = stack_mix(interpreter, bpf_get_current_pid_tgid());

    const struct hint *hint = hint_of(python);

    if (!hint || hint->key != python->hint_key)
        return false;
    python->thread = hint->thread;
    return take_if_running_here(python);
}

static long try_next_thread(__u32 index, struct python_walk **context)
{
    struct python_walk *python = *context;

    (void)index;
    if (!python->next_thread)
        return !python->next_interpreter || enter_interpreter(python) ? 1 : 0;
    python->thread = python->next_thread;
    python->next_thread = python_word(
        &python->reader, python->thread + python->reader.view.layout.threads.thread_next);
    if (!take_if_running_here(python))
        return 0;

    struct hint *hint = hint_of(python);

    if (hint)
        *hint = (struct hint){python->hint_key, python->thread};
    return 1;
}

ROUTINE python_find_thread(struct workspace *space)
{
    struct python_walk *python = python_walk_of(space);

    if (!python)
        return 0;
    python->thread_id = python_current_thread_id();
    python->next_thread = 0;
    bpf_loop(PYTHON_MAX_THREADS, try_next_thread, &python, 0);
    return 0;
}
