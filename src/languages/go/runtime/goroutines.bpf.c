/*
 * Finds the goroutine that the current thread is working for. A thread (m) has a stack of its own
 * (that of its g0), on which it runs C and parts of the runtime on behalf of its goroutine (curg).
 */
#include "abi/arch/frames.h"
#include "bpf/arch/thread_pointer.h"
#include "bpf/image.h"
#include "languages/go/abi/view.h"
#include "stacks/walk.h"

enum {
    SWITCH_FRAME_LIMIT = 80, /* how far below the saved pointer of g0 a switch to it ever puts sp */
    UNUSED_STACK_BYTES = 32,
};

/* The start of runtime.g, which no version has changed. */
struct g {
    __u64 stack_low, stack_high, guards[2], panic, defer, m, saved_sp, saved_pc;
};

/* The words of a walk. */
enum {
    STACK_LOW,
    STACK_HIGH,
    GOROUTINE_SP, /* where the walk goes on when it next leaves the thread's stack; 0 for nowhere */
    SYSTEM_SP,    /* and when it next comes back to that */
    SAVED_PC_ADDRESS,
    NEXT_SP, /* that of the next frame, if this one's return address is not on a stack */
};

DEFINE_MAP(go_processes, BPF_MAP_TYPE_HASH, sizeof(struct process_image), sizeof(struct go_view),
           1 << 13, BPF_F_NO_PREALLOC);

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word;

    return user_read(&word, sizeof(word), address) == 0 ? word : 0;
}

static __always_inline const struct go_view *current_view(void)
{
    struct process_image image;

    current_image(&image);

    const struct go_view *view = bpf_map_lookup_elem(&go_processes, &image);

    if (view)
        return view;

    __u64 memory = kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, mm));

    image = go_any_run(kernel_word(memory + KERNEL_OFFSET(mm_struct, end_code)) - image.start_code);
    return bpf_map_lookup_elem(&go_processes, &image);
}

/* Returns its address, or 0. That it points back to the thread shows that the view still holds. */
static __always_inline __u64 read_goroutine(const struct go_view *view, struct g *out)
{
    __u64 offset = view->storage_slot ? word_at(view->storage_slot) : view->storage_offset;
    __u64 running = word_at(current_thread_pointer() + offset);
    __u64 m = running ? word_at(running + offsetof(struct g, m)) : 0;
    __u64 goroutine = m ? word_at(m + view->m_curg) : 0;

    if (!goroutine || user_read(out, sizeof(*out), goroutine) != 0 || out->m != m)
        return 0;
    /* A thread that C started keeps an empty goroutine between its calls of Go. */
    return goroutine == running || out->stack_high - out->saved_sp > UNUSED_STACK_BYTES ? goroutine
                                                                                        : 0;
}

ROUTINE go_logical_thread(struct workspace *space, __u64 stack_pointer)
{
    const struct go_view *view = space ? current_view() : NULL;
    struct g g;
    __u64 goroutine = view ? read_goroutine(view, &g) : 0;

    if (!goroutine)
        return 0;

    __u64 id = word_at(goroutine + view->g_goid);

    if (!stack_pointer)
        return id;
    if (stack_pointer < g.stack_low || stack_pointer >= g.stack_high)
        return 0;
    return moving_stack_position(id, g.stack_high - stack_pointer);
}

/* A step is taken for every frame, so the key is kept. */
static __always_inline void begin(const struct go_view *view, __u64 *words)
{
    struct g g;
    __u64 goroutine = read_goroutine(view, &g);

    words[STACK_LOW] = words[STACK_HIGH] = 1;
    if (!goroutine)
        return;
    words[SAVED_PC_ADDRESS] = goroutine + offsetof(struct g, saved_pc);
    words[STACK_LOW] = g.stack_low;
    words[STACK_HIGH] = g.stack_high;
    words[GOROUTINE_SP] = g.saved_sp;
    words[SYSTEM_SP] = word_at(word_at(g.m) + offsetof(struct g, saved_sp));
}

/* Makes the frame that ends at `cfa` the current one, whichever rule is then applied to it. */
static __always_inline void move_to(struct stack_walk *walk, __u64 cfa)
{
    walk->sp = cfa - ARCH_ENTRY_CFA_OFFSET;
    walk->fp = walk->sp - ARCH_WORD_BYTES;
}

/* morestack's return address is left behind when the stack moves, but it saves a copy. */
static __always_inline void enter_goroutine(struct stack_walk *walk, enum go_switch which,
                                            __u64 frame_bytes)
{
    __u64 *words = walk->go.words;

    if (which == GO_MORESTACK) {
        move_to(walk, words[SAVED_PC_ADDRESS] + ARCH_ENTRY_CFA_OFFSET);
        words[NEXT_SP] = words[GOROUTINE_SP];
    } else {
        move_to(walk, words[GOROUTINE_SP] + frame_bytes);
    }
    words[GOROUTINE_SP] = 0;
}

/*
 * A switch has a frame on both stacks. This only moves the walk from one to the other, and leaves
 * the frame to the native step. Saved frame pointers won't do, as the goroutine's stack may have
 * moved since.
 */
ROUTINE go_stack_step(struct workspace *space)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;
    const struct go_view *view = walk ? bpf_map_lookup_elem(&go_processes, &walk->image) : NULL;
    __u64 which = GO_SWITCHES;
    __u64 frame_bytes = 0;

    if (!view) {
        if (walk)
            walk->go.is_absent = true;
        return STACK_STEP_PASS;
    }
    for (unsigned i = 0; i < GO_SWITCHES; i++) {
        if (walk->pc - view->switches[i].start < view->switches[i].size) {
            which = i;
            frame_bytes = view->switches[i].frame_bytes;
        }
    }

    __u64 *words = walk->go.words;

    if (words[NEXT_SP])
        walk->sp = words[NEXT_SP];
    words[NEXT_SP] = 0;
    if (which == GO_SWITCHES || walk->is_over)
        return STACK_STEP_PASS;
    walk->varies = true;
    if (!words[STACK_LOW])
        begin(view, words);
    if (walk->sp >= words[STACK_LOW] && walk->sp < words[STACK_HIGH]) {
        if (which == GO_CGOCALLBACK) {
            words[GOROUTINE_SP] = walk->sp + frame_bytes;
            move_to(walk, words[SYSTEM_SP] + frame_bytes);
            words[SYSTEM_SP] = word_at(words[SYSTEM_SP]);
        }
    } else if (which != GO_CGOCALLBACK && words[GOROUTINE_SP] &&
               words[SYSTEM_SP] - walk->sp < SWITCH_FRAME_LIMIT) {
        enter_goroutine(walk, which, frame_bytes);
    } else if (which == GO_MORESTACK) {
        walk->fp = 0; /* it has given up its goroutine, so the stack ends here */
    }
    return STACK_STEP_PASS;
}
