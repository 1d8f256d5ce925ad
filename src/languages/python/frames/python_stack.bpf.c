/*
 * Python's frames for the stack walker. Each call of the evaluator, _PyEval_EvalFrameDefault, runs
 * a chain of Python frames with a marked end, so that chain goes just before that machine frame.
 */
#include "bpf/image.h"
#include "languages/python/arch/thread.h"
#include "languages/python/frames/walk.h"

DEFINE_MAP(python_processes, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(struct process_image),
           .value_size = sizeof(struct python_view), .max_entries = 1 << 13,
           .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(python_walks, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct python_walk), .max_entries = ONE_FOR_EACH_WORKSPACE);

/* Returns whether the current process is a Python that sonde knows. */
ROUTINE python_begin(struct workspace *space)
{
    struct python_walk *python = python_walk_of(space);
    const struct stack_walk *walk = space ? stack_walk_of(space) : NULL;
    const struct python_view *view =
        walk ? bpf_map_lookup_elem(&python_processes, &walk->image) : NULL;

    if (!python || !view)
        return false;
    python->reader.view = *view;
    python->next_interpreter =
        python_word(&python->reader, view->runtime + view->layout.threads.runtime_interpreters);
    python->next_frame = python->levels_done = python->has_met_evaluator = python->is_unsure = 0;
    python->hashed[PYTHON_NAME] = python->hashed[PYTHON_FILE] = python->hashed[PYTHON_LINES] = 0;
    return true;
}

/* Reads the next frame, and returns its kind. */
ROUTINE python_take_frame(struct workspace *space)
{
    struct python_walk *python = python_walk_of(space);

    if (!python)
        return PYTHON_FRAME_UNREADABLE;

    enum python_frame_kind kind = python_read_frame(&python->reader, python->next_frame);

    if (python->reader.view.layout.minor > 12)
        python->anchor = python->next_frame; /* a chain's last frame lies on the machine stack */
    python->next_frame = python->reader.previous;
    return kind;
}

static __always_inline void push_next_frame(struct workspace *space, struct stack_walk *walk,
                                            const struct python_walk *python)
{
    __u64 frame = python_take_frame(space);
    __u64 kind = PYTHON_ENTRY_UNREAD; /* pages that the process has not touched are not there yet */

    if (frame == PYTHON_FRAME_HIDDEN)
        return;
    if (frame == PYTHON_FRAME_UNREADABLE)
        kind = PYTHON_ENTRY_UNKNOWN;
    else if (python_hash_part(space, PYTHON_NAME) && python_hash_part(space, PYTHON_FILE) &&
             python_hash_part(space, PYTHON_LINES))
        kind = python_send_code(space);
    if (kind == PYTHON_ENTRY_UNREAD)
        walk->is_urgent = true;
    if (kind == PYTHON_ENTRY_UNKNOWN)
        stack_push(walk, STACK_PYTHON, 0, 0, kind);
    else
        stack_push(walk, STACK_PYTHON,
                   kind == PYTHON_ENTRY_SENT ? python->piece.key : python->reader.code,
                   python->reader.position, kind);
}

/*
 * An evaluator that was interrupted as it began or ended has no frames, and those that it is given
 * are really an outer one's. The anchor, an address in the machine frame of the call that runs
 * them, tells once that frame's end is known. 3.9 has none, so only a frame that is not set up
 * shows there.
 */
static __always_inline void prepare_to_take_back(const struct stack_walk *walk,
                                                 struct python_walk *python)
{
    __u64 cframe = python->reader.view.layout.thread_cframe;

    python->is_unsure = true;
    python->first_frame = python->next_frame;
    python->first_entry = walk->stack.count;
    python->anchor = cframe ? python_word(&python->reader, python->thread + cframe)
                            : walk->sp + PYTHON_SAVED_REGISTERS_BYTES;
}

static __always_inline void take_back_if_early(struct stack_walk *walk, struct python_walk *python)
{
    struct stack_entry *entries = walk->stack.entries;

    python->is_unsure = false;
    if (python->anchor < walk->sp)
        return;
    entries[at_most(python->first_entry, STACK_MAX_DEPTH - 1)] =
        entries[at_most(walk->stack.count - 1, STACK_MAX_DEPTH - 1)];
    walk->stack.count = python->first_entry + 1;
    python->next_frame = python->first_frame;
}

static __always_inline bool has_frames_here(const struct stack_walk *walk,
                                            const struct python_walk *python)
{
    if (walk->is_over)
        return python->has_met_evaluator || walk->stack.is_cut_short;
    return python->levels_done <= walk->level &&
           python_is_in_evaluator(&python->reader.view, walk->pc - !walk->is_exact);
}

ROUTINE python_stack_step(struct workspace *space)
{
    struct python_walk *python = python_walk_of(space);
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;

    if (!python || !walk)
        return STACK_STEP_PASS;

    __u64 *has_begun = &walk->python.words[0];

    if (!*has_begun && !(*has_begun = python_begin(space))) {
        walk->python.is_absent = true;
        return STACK_STEP_PASS;
    }
    if (python->is_unsure && python->levels_done && python->levels_done <= walk->level)
        take_back_if_early(walk, python);
    if (!has_frames_here(walk, python))
        return STACK_STEP_PASS;
    if (!python->next_frame && python->next_interpreter)
        python_find_thread(space);
    if (!python->next_frame)
        return STACK_STEP_PASS;
    if (!python->has_met_evaluator && walk->is_exact && !walk->is_over)
        prepare_to_take_back(walk, python);
    python->has_met_evaluator = true;
    push_next_frame(space, walk, python);
    if (python->reader.ends_call || !python->next_frame)
        python->levels_done = walk->level + 1;
    return STACK_STEP_AGAIN;
}
