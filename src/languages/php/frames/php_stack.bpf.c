/*
 * PHP's frames for the stack walker. Each call of execute_ex runs a chain of PHP frames that ends
 * in one marked as the top, so that chain goes just before that machine frame.
 */
#include "languages/php/frames/view.h"
#include "stacks/walk.h"

/* What is kept in walk->php.words. */
struct progress {
    struct process_image image;
    struct php_code_range interpreter[2];
    __u64 executor;
    __u64 has_begun;
    __u64 next_frame;
    __u64 has_seen_oplines;
    __u64 levels_done;
    __u64 file; /* the last name that was read, which most often is the next frame's too */
    __u64 file_identity;
};

struct reading {
    struct zend_frame frame;
    union {
        struct zend_function function;
        __u64 function_words[ZEND_FUNCTION_MAX_BYTES / sizeof(__u64)];
    };
    __u64 key;
    struct php_function_names names;
};

DEFINE_MAP(php_processes, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(struct process_image),
           .value_size = sizeof(struct php_view), .max_entries = 4096, .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(php_functions, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u64),
           .value_size = sizeof(struct php_function_names), .max_entries = 1 << 16,
           .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(php_readings, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct reading), .max_entries = ONE_FOR_EACH_WORKSPACE);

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

static __always_inline void identify(struct reading *reading, struct progress *progress,
                                     const struct php_layout *layout)
{
    struct php_function_names *names = &reading->names;
    bool has_oplines = reading->function.type != FUNCTION_BUILT_IN;
    __u64 scope = (__u64)reading->function.scope;

    names->class.address = scope ? php_word(scope + offsetof(struct zend_class, name)) : 0;
    names->function.address = (__u64)reading->function.name;
    names->file.address = has_oplines ? function_word(reading, layout->filename) : 0;
    reading->key = has_oplines ? function_half_word(reading, layout->line_start) : 0;
    if (names->file.address != progress->file) {
        progress->file = names->file.address;
        progress->file_identity = identity_of(progress->file);
    }
    reading->key = mix(reading->key, identity_of(names->class.address));
    reading->key = mix(reading->key, identity_of(names->function.address));
    reading->key = mix(reading->key, progress->file_identity);
    if (bpf_map_lookup_elem(&php_functions, &reading->key))
        return;
    copy_string(&names->class);
    copy_string(&names->function);
    copy_string(&names->file);
    bpf_map_update_elem(&php_functions, &reading->key, names, BPF_NOEXIST);
}

static __always_inline bool is_opline_of(const struct reading *reading,
                                         const struct php_layout *layout, __u64 opline)
{
    __u64 offset = opline - function_word(reading, layout->opcodes);

    return offset % sizeof(struct zend_opline) == 0 &&
           offset / sizeof(struct zend_opline) < function_half_word(reading, layout->last);
}

/* The innermost frame's saved opline is stale while the VM itself runs. */
static __always_inline __u32 find_line(const struct reading *reading, const struct php_view *view,
                                       __u64 executor, __u64 registers)
{
    const struct php_layout *layout = &view->layout;
    __u64 opline = registers ? kernel_word(registers + view->opline_register) : 0;

    if (!is_opline_of(reading, layout, opline))
        opline = (__u64)reading->frame.opline;
    if (!is_opline_of(reading, layout, opline))
        opline = php_word(executor + layout->opline_before_exception);
    if (!is_opline_of(reading, layout, opline))
        return function_half_word(reading, layout->line_start);
    return (__u32)php_word(opline + offsetof(struct zend_opline, line));
}

/* Pushes the next frame. Returns whether it ends a call of execute_ex. */
ROUTINE php_stack_push(struct workspace *space)
{
    if (!space)
        return true;

    __u32 slot = space->slot;
    struct stack_walk *walk = stack_walk_of(space);
    struct reading *reading = bpf_map_lookup_elem(&php_readings, &slot);

    if (!walk || !reading)
        return true;

    struct progress *progress = (struct progress *)walk->php.words;
    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &progress->image);
    bool is_read = user_read(&reading->frame, sizeof(reading->frame), progress->next_frame) == 0;
    __u64 function = (__u64)reading->frame.function;

    progress->next_frame = view && is_read ? (__u64)reading->frame.previous : 0;
    if (!view || !is_read || !function)
        return false;

    /* A built-in function is shorter, and may be the last thing in its mapping. */
    bool is_whole =
        user_read(reading->function_words,
                  at_most(view->layout.line_start + 8, ZEND_FUNCTION_MAX_BYTES), function) == 0;

    if (!is_whole && user_read(&reading->function, sizeof(reading->function), function) != 0)
        return false;
    if (reading->function.type == FUNCTION_BUILT_IN) {
        if (reading->function.name) {
            identify(reading, progress, &view->layout);
            stack_push(walk, STACK_PHP, reading->key, 0, PHP_FRAME_FUNCTION);
        }
        return false;
    }
    if (!is_whole)
        return false;

    __u32 line = find_line(reading, view, progress->executor,
                           progress->has_seen_oplines ? 0 : walk->registers);
    __u16 kind = progress->next_frame ? PHP_FRAME_INCLUDE : PHP_FRAME_MAIN;

    progress->has_seen_oplines = true;
    identify(reading, progress, &view->layout);
    stack_push(walk, STACK_PHP, reading->key, line,
               reading->function.name ? PHP_FRAME_FUNCTION : kind);
    return (reading->frame.flags & FRAME_IS_TOP) != 0;
}

static __always_inline bool is_in(const struct stack_walk *walk,
                                  const struct php_code_range code[2])
{
    __u64 pc = walk->is_exact ? walk->pc : walk->pc - 1;

    return pc - code[0].start < code[0].size || pc - code[1].start < code[1].size;
}

static __always_inline void begin(const struct stack_walk *walk, struct progress *progress)
{
    current_image(&progress->image);

    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &progress->image);
    __u64 thread = bpf_get_current_pid_tgid();

    progress->has_begun = true;
    if (!view || (!view->places.thread_table && (__u32)thread != thread >> 32))
        return; /* a library's own thread runs no PHP */
    if (walk->is_small_block && is_in(walk, view->on_malloc))
        return;
    progress->interpreter[0] = view->interpreter[0];
    progress->interpreter[1] = view->interpreter[1];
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
    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &progress->image);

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
        begin(walk, progress);
    if (!progress->next_frame) {
        walk->php.is_absent = true;
        return STACK_STEP_PASS;
    }
    if (!walk->is_over && !walk->is_in_file && leave_compiled_code(walk, progress))
        return STACK_STEP_UNWOUND;
    if (!walk->is_over &&
        (progress->levels_done > walk->level || !is_in(walk, progress->interpreter)))
        return STACK_STEP_PASS;
    if (php_stack_push(space))
        progress->levels_done = walk->level + 1;
    return STACK_STEP_AGAIN;
}
