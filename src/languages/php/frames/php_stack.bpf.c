/*
 * PHP's frames for the stack walker. Each call of execute_ex runs a chain of PHP frames that ends
 * in one marked as the top, so that chain goes just before that machine frame.
 */
#include "languages/php/frames/view.h"
#include "stacks/walk.h"

enum {
    FRAMES_FOR_A_STEP = 64,
    WINDOW_BYTES = 1024,
    PAGE_BYTES = 4096,
    RECENT_CALLS = 8,
    SENT_KEYS = 128,
};

/* What is kept in walk->php.words. */
struct progress {
    __u64 executor;
    __u64 has_begun;
    __u64 next_frame;
    __u64 has_seen_oplines;
    __u64 levels_done;
    __u64 file; /* the last of each that was read, which most often is the next frame's too */
    __u64 file_identity;
    __u64 class;
    __u64 class_name;
    __u64 class_identity;
    __u64 window_start;
    __u64 window_size;
};

/* It lasts for one walk, as PHP may have other code at these addresses by the next. */
struct recent_call {
    __u64 function;
    __u64 opline;
    __u64 key;
    __u32 line;
    __u32 has_name;
};

/* A call of a helper costs more than all else, so this holds what saves one. */
struct reading {
    struct php_layout layout;
    __u64 opline_register;
    struct recent_call recent[RECENT_CALLS];
    union {
        struct zend_function function;
        __u64 function_words[ZEND_FUNCTION_MAX_BYTES / sizeof(__u64)];
    };
    __u64 key;
    __u64 window[WINDOW_BYTES / sizeof(__u64)]; /* of PHP's stack, where callers lie lower */
    __u64 sent_keys[SENT_KEYS];                 /* whose names sonde has, or will find */
    struct php_function_names names;
};

DEFINE_MAP(php_processes, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(struct process_image),
           .value_size = sizeof(struct php_view), .max_entries = 4096, .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(php_functions, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u64),
           .value_size = sizeof(struct php_function_names), .max_entries = 1 << 16,
           .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(php_readings, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct reading), .max_entries = ONE_FOR_EACH_WORKSPACE);

static __always_inline struct reading *reading_of(const struct workspace *space)
{
    __u32 slot = space->slot;

    return bpf_map_lookup_elem(&php_readings, &slot);
}

static __always_inline __u64 function_word(const struct reading *reading, __u64 offset)
{
    return reading
        ->function_words[at_most(offset / sizeof(__u64), sizeof(reading->function_words) / 8 - 1)];
}

static __always_inline __u32 function_half_word(const struct reading *reading, __u64 offset)
{
    return function_word(reading, offset) >> offset % sizeof(__u64) * 8;
}

/* PHP reuses addresses from request to request, so the hash of the text is the better identity. */
static __always_inline __u64 identity_of(__u64 string)
{
    __u64 hash = string ? php_word(string + offsetof(struct zend_string, hash)) : 0;

    return hash ? hash : string;
}

static __always_inline __u64 mix(__u64 key, __u64 identity)
{
    key = (key ^ identity) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 29;
}

static __always_inline void copy_string(struct php_copied_string *copy)
{
    if (copy->address)
        copy->address += sizeof(struct zend_string);
    if (bpf_probe_read_user_str(copy->text, sizeof(copy->text), (void *)copy->address) <= 0)
        copy->text[0] = '\0';
}

static __always_inline void send_names(struct reading *reading, __u64 *sent)
{
    struct php_function_names *names = &reading->names;

    if (!bpf_map_lookup_elem(&php_functions, &reading->key)) {
        copy_string(&names->class);
        copy_string(&names->function);
        copy_string(&names->file);
        if (bpf_map_update_elem(&php_functions, &reading->key, names, BPF_NOEXIST) != 0)
            return;
    }
    *sent = reading->key;
}

static __always_inline void identify(struct reading *reading, struct progress *progress)
{
    const struct php_layout *layout = &reading->layout;
    bool has_oplines = reading->function.type != FUNCTION_BUILT_IN;
    __u64 class = (__u64)reading->function.scope;
    __u64 file = has_oplines ? function_word(reading, layout->filename) : 0;

    if (class && class != progress->class) {
        progress->class = class;
        progress->class_name = php_word(class + offsetof(struct zend_class, name));
        progress->class_identity = identity_of(progress->class_name);
    }
    if (file && file != progress->file) {
        progress->file = file;
        progress->file_identity = identity_of(file);
    }
    reading->key = has_oplines ? function_half_word(reading, layout->line_start) : 0;
    reading->key = mix(reading->key, class ? progress->class_identity : 0);
    reading->key = mix(reading->key, file ? progress->file_identity : 0);
    reading->key = mix(reading->key, identity_of((__u64)reading->function.name));

    __u64 *sent = &reading->sent_keys[reading->key % SENT_KEYS];

    if (*sent == reading->key && *sent != 0)
        return;
    reading->names.class.address = reading->function.scope ? progress->class_name : 0;
    reading->names.function.address = (__u64)reading->function.name;
    reading->names.file.address = file;
    send_names(reading, sent);
}

static __always_inline bool is_opline_of(const struct reading *reading, __u64 opline)
{
    __u64 offset = opline - function_word(reading, reading->layout.opcodes);

    return offset % sizeof(struct zend_opline) == 0 &&
           offset / sizeof(struct zend_opline) < function_half_word(reading, reading->layout.last);
}

/* The innermost frame's saved opline is stale while the VM itself runs. */
static __always_inline __u32 find_line(const struct reading *reading, __u64 saved_opline,
                                       __u64 executor, __u64 registers)
{
    __u64 opline = registers ? kernel_word(registers + reading->opline_register) : 0;

    if (!is_opline_of(reading, opline))
        opline = saved_opline;
    if (!is_opline_of(reading, opline))
        opline = php_word(executor + reading->layout.opline_before_exception);
    if (!is_opline_of(reading, opline))
        return function_half_word(reading, reading->layout.line_start);
    return (__u32)php_word(opline + offsetof(struct zend_opline, line));
}

/* The window reaches no lower than the frame's page, as the one before may not be mapped. */
static __always_inline const struct zend_frame *read_frame(struct reading *reading,
                                                           struct progress *progress)
{
    const __u64 size = offsetof(struct zend_frame, rest);
    __u64 address = progress->next_frame;

    if (address % sizeof(__u64) != 0)
        return NULL;
    if (address - progress->window_start >= progress->window_size) {
        __u64 before = at_most(address % PAGE_BYTES, WINDOW_BYTES - size);

        progress->window_start = address - before;
        progress->window_size = before + 1;
        if (user_read(reading->window, before + size, address - before) != 0)
            return NULL;
    }
    return (const void *)&reading
        ->window[at_most((progress->next_frame - progress->window_start) / sizeof(__u64),
                         (WINDOW_BYTES - size) / sizeof(__u64))];
}

struct pushing {
    struct stack_walk *walk;
    struct reading *reading;
};

/* Pushes the next frame. Returns 1 if the walker is to have its turn. */
static long push_frame(__u32 index, const struct pushing *pushing)
{
    struct stack_walk *walk = pushing->walk;
    struct reading *reading = pushing->reading;
    struct progress *progress = (struct progress *)walk->php.words;
    const struct zend_frame *frame = read_frame(reading, progress);

    (void)index;
    progress->next_frame = frame ? (__u64)frame->previous : 0;
    if (!frame || !frame->function)
        return 1;

    __u64 function = (__u64)frame->function;
    __u64 opline = (__u64)frame->opline;
    struct recent_call *call = &reading->recent[at_most(
        (opline ^ opline >> 4) / sizeof(struct zend_opline) % RECENT_CALLS, RECENT_CALLS - 1)];

    if (call->function != function || call->opline != opline) {
        /* A built-in function is shorter, and may be the last thing in its mapping. */
        bool is_whole = user_read(reading->function_words,
                                  at_most(reading->layout.line_start + 8, ZEND_FUNCTION_MAX_BYTES),
                                  function) == 0;

        if (!is_whole && user_read(&reading->function, sizeof(reading->function), function) != 0)
            return 1;
        if (reading->function.type == FUNCTION_BUILT_IN ? !reading->function.name : !is_whole)
            return 1;
        identify(reading, progress);
        if (reading->function.type == FUNCTION_BUILT_IN) {
            stack_push(walk, STACK_PHP, reading->key, 0, PHP_FRAME_FUNCTION);
            return !progress->next_frame || walk->stack.count >= walk->depth;
        }
        call->function = progress->has_seen_oplines ? (__u64)frame->function : 0;
        call->opline = (__u64)frame->opline;
        call->key = reading->key;
        call->has_name = reading->function.name != NULL;
        call->line = find_line(reading, call->opline, progress->executor,
                               progress->has_seen_oplines ? 0 : walk->registers);
        progress->has_seen_oplines = true;
    }

    __u16 kind = progress->next_frame ? PHP_FRAME_INCLUDE : PHP_FRAME_MAIN;

    stack_push(walk, STACK_PHP, call->key, call->line, call->has_name ? PHP_FRAME_FUNCTION : kind);
    if (frame->flags & FRAME_IS_TOP) {
        progress->levels_done = walk->level + 1;
        return 1;
    }
    return !progress->next_frame || walk->stack.count >= walk->depth;
}

/* Up to the frame that ends a call of execute_ex. */
ROUTINE php_stack_push(struct workspace *space)
{
    if (!space)
        return 0;

    struct pushing pushing = {stack_walk_of(space), reading_of(space)};

    if (pushing.walk && pushing.reading)
        bpf_loop(FRAMES_FOR_A_STEP, push_frame, &pushing, 0);
    return 0;
}

static __always_inline bool is_in(const struct stack_walk *walk,
                                  const struct php_code_range code[2])
{
    __u64 pc = walk->is_exact ? walk->pc : walk->pc - 1;

    return pc - code[0].start < code[0].size || pc - code[1].start < code[1].size;
}

static __always_inline void begin(struct workspace *space, struct stack_walk *walk,
                                  struct progress *progress)
{
    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &walk->image);
    struct reading *reading = reading_of(space);
    __u64 thread = bpf_get_current_pid_tgid();

    progress->has_begun = true;
    if (!view || !reading || (!view->places.thread_table && (__u32)thread != thread >> 32))
        return; /* a library's own thread runs no PHP */
    if (walk->is_small_block && is_in(walk, view->on_malloc))
        return;
    for (unsigned i = 0; i < 2; i++)
        walk->php.code[i] =
            (struct stack_code){view->interpreter[i].start, view->interpreter[i].size};
    for (unsigned i = 0; i < RECENT_CALLS; i++)
        reading->recent[i].function = 0;
    reading->layout = view->layout;
    reading->opline_register = view->opline_register;
    progress->executor = php_current_globals(view, view->places.globals.executor);
    progress->next_frame = php_word(progress->executor + view->layout.current_execute_data);
}

/* PCRE generates code too, but that has another use for the register. */
static __always_inline bool holds_running_frame(const struct stack_walk *walk,
                                                const struct php_view *view, __u64 running)
{
    __u64 held = kernel_word(walk->registers + view->frame_register);

    return held == running || held == php_word(running + offsetof(struct zend_frame, previous)) ||
           php_word(held + offsetof(struct zend_frame, previous)) == running;
}

/* The JIT's code makes no machine frame: it runs in that of execute_ex, and so it counts as that.
 */
static __always_inline bool leave_compiled_code(struct stack_walk *walk, struct progress *progress)
{
    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &walk->image);

    if (!view || !view->dispatch ||
        (walk->level == 0 && !holds_running_frame(walk, view, progress->next_frame)))
        return false;
    walk->pc = view->dispatch + 1;
    return true;
}

ROUTINE php_stack_step(struct workspace *space)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;

    if (!walk)
        return STACK_STEP_PASS;

    struct progress *progress = (struct progress *)walk->php.words;

    if (!progress->has_begun)
        begin(space, walk, progress);
    if (!progress->next_frame) {
        walk->php.is_absent = true;
        return STACK_STEP_PASS;
    }
    if (!walk->is_over && !walk->is_in_file && leave_compiled_code(walk, progress))
        return STACK_STEP_UNWOUND;
    if (!walk->is_over &&
        (progress->levels_done > walk->level || !stack_is_in_code(walk, &walk->php)))
        return STACK_STEP_PASS;
    php_stack_push(space);
    return walk->is_over || progress->levels_done <= walk->level || walk->stack.count >= walk->depth
               ? STACK_STEP_AGAIN
               : STACK_STEP_PASS;
}
