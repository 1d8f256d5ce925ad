/* See sleeper.h. Frames are placed as in python_stack.bpf.c. */
#include "languages/python/frames/sleeper.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "languages/python/cpython/host_objects.h"

enum {
    THREAD_DESCRIPTOR_BYTES = 1024,
    MAX_READS = 2 * PYTHON_MAX_THREADS, /* the lists are untrusted */
};

struct sleeper {
    struct python_reader reader;
    uint64_t next_frame;
    unsigned reads;
};

/*
 * /proc does not show a thread's pthread_t. But glibc gives the kernel the head of a list of robust
 * mutexes for each thread, and that lies a short way into what the pthread_t points to.
 */
static void find_innermost_frame(struct sleeper *sleeper, pid_t tid)
{
    struct python_reader *reader = &sleeper->reader;
    const struct python_thread_layout *layout = &reader->view.layout.threads;
    uint64_t interpreter = python_word(reader, reader->view.runtime + layout->runtime_interpreters);
    uint64_t thread = 0;
    uint64_t head;
    size_t size;

    if (syscall(SYS_get_robust_list, tid, &head, &size) != 0 || head == 0)
        return;
    while ((thread || interpreter) && !sleeper->next_frame && sleeper->reads++ < MAX_READS) {
        if (!thread) {
            thread = python_word(reader, interpreter + layout->interpreter_threads);
            interpreter = python_word(reader, interpreter + layout->interpreter_next);
            continue;
        }
        if (head - python_word(reader, thread + layout->thread_id) < THREAD_DESCRIPTOR_BYTES)
            sleeper->next_frame = python_innermost_frame(reader, thread);
        thread = python_word(reader, thread + layout->thread_next);
    }
}

static void push(struct stack_message *stack, struct stack_entry entry)
{
    if (stack->count < STACK_MAX_DEPTH)
        stack->entries[stack->count++] = entry;
    else
        stack->is_cut_short = true;
}

/* Pushes the frames of one call of the evaluator. */
static void push_call(struct sleeper *sleeper, struct stack_message *stack)
{
    struct python_reader *reader = &sleeper->reader;

    for (reader->ends_call = false; sleeper->next_frame && !reader->ends_call;) {
        enum python_frame_kind kind = python_read_frame(reader, sleeper->next_frame);

        sleeper->next_frame = sleeper->reads++ < MAX_READS ? reader->previous : 0;
        if (kind == PYTHON_FRAME_SHOWN)
            push(stack, (struct stack_entry){reader->code, (__u32)reader->position,
                                             PYTHON_ENTRY_UNREAD, STACK_PYTHON});
        else if (kind == PYTHON_FRAME_UNREADABLE)
            push(stack, (struct stack_entry){0, 0, PYTHON_ENTRY_UNKNOWN, STACK_PYTHON});
    }
}

void python_add_to_sleeper(const struct process *process, const struct python_view *view, pid_t tid,
                           struct stack_message *stack)
{
    struct sleeper sleeper = {{*view, process}};
    const struct stack_message before = *stack;

    find_innermost_frame(&sleeper, tid);
    stack->count = 0;
    for (size_t i = 0; i < before.count; i++) {
        const struct stack_entry *entry = &before.entries[i];

        if (entry->kind == STACK_JIT && python_is_in_evaluator(view, entry->address - 1))
            push_call(&sleeper, stack);
        push(stack, *entry);
    }
    while (sleeper.next_frame)
        push_call(&sleeper, stack);
}
