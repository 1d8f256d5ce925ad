/*
 * PHP's frames for the stack walker. Each call of execute_ex runs a chain of PHP frames that ends
 * in one marked as the top, so that chain goes just before that machine frame.
 */
#include "languages/php/frames/known_calls.h"
#include "stacks/walk.h"

enum {
    TURNS_FOR_A_STEP = 64,
    FRAMES_FOR_A_TURN = 8,
    SENT_KEYS = 64,
    PAGE_BYTES = 4096,
    WINDOW_BYTES = PAGE_BYTES + sizeof(struct zend_frame),
    WALKS_FOR_A_VIEW = 64, /* sonde may learn more of a process later */
};

/* What is kept in walk->php.words. */
struct progress {
    __u64 executor;
    __u64 has_begun;
    __u64 next_frame;
    __u64 has_pushed;
    __u64 levels_done;
    __u64 file; /* the last of each that was read, which most often is the next frame's too */
    __u64 file_identity;
    __u64 class;
    __u64 class_name;
    __u64 class_identity;
    __u64 window_start;
    __u64 window_size;
};

/* A call of a helper costs more than all else, so this holds what saves one. */
struct reading {
    __u64 run; /* whose view this is */
    struct php_view view;
    struct epochs epochs;
    struct call_site site;
    struct call call;
    __u64 walk_count;
    __u64 has_missed; /* a read or a message of this walk has failed, so nothing lasts */
    union {
        struct zend_function function;
        __u64 function_words[ZEND_FUNCTION_MAX_BYTES / sizeof(__u64)];
    };
    __u64 key;
    __u64 sent_keys[SENT_KEYS]; /* these are nearer than stacks_sent */
    struct php_names_message names;
    __u64 window[WINDOW_BYTES / sizeof(__u64)]; /* of PHP's stack, where callers lie lower */
};

DEFINE_MAP(php_processes, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(struct process_image),
           .value_size = sizeof(struct php_view), .max_entries = 4096, .flags = BPF_F_NO_PREALLOC);
DEFINE_MAP(php_calls, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct known_call), .max_entries = KNOWN_CALLS);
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
static __always_inline __u64 identity_of(struct reading *reading, __u64 string)
{
    __u64 hash = 0;

    if (string && user_read(&hash, sizeof(hash), string + offsetof(struct zend_string, hash)) != 0)
        reading->has_missed = true;
    return hash ? hash : string;
}

/* Returns how much of the texts is now in use. */
static __always_inline __u64 copy_name(struct php_names_message *names, enum php_name_part name,
                                       __u64 used)
{
    char *text = names->texts + at_most(used, (PHP_NAMES - 1) * PHP_NAME_BYTES);

    if (names->addresses[name])
        names->addresses[name] += sizeof(struct zend_string);

    /* On failure the helper leaves an empty string. */
    long size = bpf_probe_read_user_str(text, PHP_NAME_BYTES, (void *)names->addresses[name]);

    return used + (size > 0 ? size : 1);
}

/* A map can't carry them: in an interrupt it has room for only a few new entries at once. */
static __always_inline bool send_names(struct reading *reading)
{
    struct php_names_message *names = &reading->names;
    __u64 size = copy_name(names, PHP_NAME_CLASS, 0);

    size = copy_name(names, PHP_NAME_FILE, copy_name(names, PHP_NAME_FUNCTION, size));
    size = offsetof(struct php_names_message, texts) + at_most(size, sizeof(names->texts));
    names->kind = STACK_MESSAGE_LANGUAGE + STACK_PHP;
    names->key = reading->key;
    if (bpf_ringbuf_output(&stack_messages, names, size, BPF_RB_NO_WAKEUP) != 0)
        return false;
    stack_note_sent(reading->key);
    return true;
}

static __always_inline void identify(struct reading *reading, struct progress *progress)
{
    const struct php_layout *layout = &reading->view.layout;
    bool has_oplines = reading->function.type != FUNCTION_BUILT_IN;
    __u64 class = (__u64)reading->function.scope;
    __u64 file = has_oplines ? function_word(reading, layout->filename) : 0;

    if (class && class != progress->class) {
        progress->class = class;
        progress->class_name = php_word(class + offsetof(struct zend_class, name));
        progress->class_identity = identity_of(reading, progress->class_name);
        reading->has_missed |= !progress->class_name;
    }
    if (file && file != progress->file) {
        progress->file = file;
        progress->file_identity = identity_of(reading, file);
    }
    reading->key =
        mix(1ULL << 32, has_oplines ? function_half_word(reading, layout->line_start) : 0);
    reading->key = mix(reading->key, class ? progress->class_identity : 0);
    reading->key = mix(reading->key, file ? progress->file_identity : 0);
    reading->key = mix(reading->key, identity_of(reading, (__u64)reading->function.name));

    __u64 *sent = &reading->sent_keys[reading->key % SENT_KEYS];

    if (*sent == reading->key)
        return;
    reading->names.addresses[PHP_NAME_CLASS] = reading->function.scope ? progress->class_name : 0;
    reading->names.addresses[PHP_NAME_FUNCTION] = (__u64)reading->function.name;
    reading->names.addresses[PHP_NAME_FILE] = file;
    if (stack_was_sent(reading->key) || send_names(reading))
        *sent = reading->key;
    else
        reading->has_missed = true;
}

static __always_inline bool is_opline_of(const struct reading *reading, __u64 opline)
{
    __u64 offset = opline - function_word(reading, reading->view.layout.opcodes);

    return offset % sizeof(struct zend_opline) == 0 &&
           offset / sizeof(struct zend_opline) <
               function_half_word(reading, reading->view.layout.last);
}

/* The innermost frame's saved opline is stale while the VM itself runs. 0 if none fits. */
static __always_inline __u64 find_opline(const struct reading *reading, __u64 saved_opline,
                                         __u64 executor, __u64 registers)
{
    __u64 opline = registers ? kernel_word(registers + reading->view.opline_register) : 0;

    if (is_opline_of(reading, opline))
        return opline;
    if (is_opline_of(reading, saved_opline))
        return saved_opline;
    opline = php_word(executor + reading->view.layout.opline_before_exception);
    return is_opline_of(reading, opline) ? opline : 0;
}

static __always_inline bool is_in_window(const struct progress *progress)
{
    return progress->next_frame - progress->window_start < progress->window_size;
}

static __always_inline const struct zend_frame *frame_in_window(const struct reading *reading,
                                                                const struct progress *progress)
{
    return (const void *)&reading->window[progress->next_frame % PAGE_BYTES / sizeof(__u64)];
}

/* The window reaches no lower than the frame's page, as the one before may not be mapped. */
static __always_inline const struct zend_frame *read_frame(struct reading *reading,
                                                           struct progress *progress)
{
    if (!is_in_window(progress)) {
        __u64 before = progress->next_frame % PAGE_BYTES;

        progress->window_start = progress->next_frame - before;
        progress->window_size = before + 1;
        if (user_read(reading->window, before + offsetof(struct zend_frame, rest),
                      progress->window_start) != 0)
            return NULL;
    }
    return progress->next_frame % sizeof(__u64) == 0 ? frame_in_window(reading, progress) : NULL;
}

struct pushing {
    struct stack_walk *walk;
    struct reading *reading;
};

/* A built-in function is shorter, and may be the last thing in its mapping. */
static __always_inline bool read_function(struct reading *reading, __u64 function)
{
    bool is_whole = user_read(reading->function_words,
                              at_most(reading->view.layout.line_start + 8, ZEND_FUNCTION_MAX_BYTES),
                              function) == 0;

    if (!is_whole && user_read(&reading->function, sizeof(reading->function), function) != 0)
        return false;
    return reading->function.type == FUNCTION_BUILT_IN ? reading->function.name != NULL : is_whole;
}

/* Sets reading->call. False for a frame that has nothing to show. */
static __always_inline bool read_call(struct stack_walk *walk, struct reading *reading,
                                      const struct zend_frame *frame)
{
    struct progress *progress = (struct progress *)walk->php.words;
    struct call_site *site = &reading->site;
    struct call *call = &reading->call;

    if (!read_function(reading, (__u64)frame->function))
        return false;
    site->opline = 0;
    if (reading->function.type != FUNCTION_BUILT_IN) {
        site->opline = find_opline(reading, (__u64)frame->opline, progress->executor,
                                   progress->has_pushed ? 0 : walk->registers);
        if (!progress->has_pushed && recall_call(&reading->epochs, *site, call))
            return true;
    }
    identify(reading, progress);
    *call = (struct call){reading->key, 0, reading->function.name != NULL,
                          reading->function.type == FUNCTION_BUILT_IN};
    if (site->opline) {
        call->line = php_word(site->opline + offsetof(struct zend_opline, line));
        reading->has_missed |= !call->line;
    } else if (!call->is_built_in) {
        call->line = function_half_word(reading, reading->view.layout.line_start);
        return true;
    }
    remember_call(&reading->epochs, *site, call,
                  !reading->has_missed && call_lasts(&reading->epochs, *site, &reading->function,
                                                     frame->flags, &reading->view.layout));
    return true;
}

/* Most frames are known calls of functions, and take less time than a turn of bpf_loop does. */
static __always_inline void push_known_frames(struct stack_walk *walk, struct reading *reading)
{
    struct progress *progress = (struct progress *)walk->php.words;

#pragma nounroll
    for (unsigned i = 0; i < FRAMES_FOR_A_TURN && is_in_window(progress); i++) {
        const struct zend_frame *frame = frame_in_window(reading, progress);
        struct call_site site = {(__u64)frame->function, (__u64)frame->opline};
        struct call call;

        if (frame->flags & (FRAME_IS_CODE | FRAME_IS_TOP) || !site.function ||
            !recall_call(&reading->epochs, site, &call) || !call.has_name)
            return;
        progress->next_frame = (__u64)frame->previous;
        stack_push(walk, STACK_PHP, call.key, call.line, PHP_FRAME_FUNCTION);
    }
}

/* Pushes the next frames. Returns 1 if the walker is to have its turn. */
static long push_frame(__u32 index, const struct pushing *pushing)
{
    struct stack_walk *walk = pushing->walk;
    struct reading *reading = pushing->reading;
    struct progress *progress = (struct progress *)walk->php.words;
    const struct zend_frame *frame = read_frame(reading, progress);
    struct call_site *site = &reading->site;
    struct call *call = &reading->call;

    (void)index;
    progress->next_frame = frame ? (__u64)frame->previous : 0;
    if (!frame || !frame->function)
        return 1;
    site->function = frame->flags & FRAME_IS_CODE ? 0 : (__u64)frame->function;
    site->opline = (__u64)frame->opline;

    /* A frame does not tell whether its function is built in, and its opline then is any number. */
    if (!(progress->has_pushed && recall_call(&reading->epochs, *site, call)) &&
        !recall_call(&reading->epochs, (struct call_site){site->function}, call) &&
        !read_call(walk, reading, frame))
        return 1;
    progress->has_pushed = true;

    __u16 kind = progress->next_frame ? PHP_FRAME_INCLUDE : PHP_FRAME_MAIN;

    stack_push(walk, STACK_PHP, call->key, call->line, call->has_name ? PHP_FRAME_FUNCTION : kind);
    if (frame->flags & FRAME_IS_TOP && !call->is_built_in) {
        progress->levels_done = walk->level + 1;
        return 1;
    }
    push_known_frames(walk, reading);
    return !progress->next_frame || walk->stack.count >= walk->depth;
}

/* Up to the frame that ends a call of execute_ex. */
ROUTINE php_stack_push(struct workspace *space)
{
    if (!space)
        return 0;

    struct pushing pushing = {stack_walk_of(space), reading_of(space)};

    if (pushing.walk && pushing.reading)
        bpf_loop(TURNS_FOR_A_STEP, push_frame, &pushing, 0);
    return 0;
}

static __always_inline bool is_in(const struct stack_walk *walk,
                                  const struct php_code_range code[2])
{
    __u64 pc = walk->is_exact ? walk->pc : walk->pc - 1;

    return pc - code[0].start < code[0].size || pc - code[1].start < code[1].size;
}

static __always_inline bool find_view(struct reading *reading, const struct stack_walk *walk)
{
    if (++reading->walk_count % WALKS_FOR_A_VIEW != 0 && reading->run == walk->stack.run)
        return true;

    struct php_view *view = bpf_map_lookup_elem(&php_processes, &walk->image);

    if (!view)
        return false;
    if (!CONSTANT(STANDS_IN))
        learn_whether_command(view);
    reading->view = *view;
    reading->run = walk->stack.run;
    return true;
}

static __always_inline void begin(struct workspace *space, struct stack_walk *walk,
                                  struct reading *reading)
{
    struct progress *progress = (struct progress *)walk->php.words;
    const struct php_view *view = &reading->view;
    __u64 thread = bpf_get_current_pid_tgid();

    progress->has_begun = true;
    if (!find_view(reading, walk) || (!view->places.thread_table && (__u32)thread != thread >> 32))
        return; /* a library's own thread runs no PHP */
    if (walk->is_small_block && is_in(walk, view->on_malloc))
        return;
    for (unsigned i = 0; i < 2; i++)
        walk->php.code[i] =
            (struct stack_code){view->interpreter[i].start, view->interpreter[i].size};
    begin_epochs(&reading->epochs, view, walk->stack.run, reading->window);
    reading->epochs.of_walk = mix(mix(1, space->slot), reading->walk_count);
    reading->has_missed = false;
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
static __always_inline bool leave_compiled_code(struct stack_walk *walk,
                                                const struct php_view *view,
                                                const struct progress *progress)
{
    if (!view->dispatch ||
        (walk->level == 0 && !holds_running_frame(walk, view, progress->next_frame)))
        return false;
    walk->pc = view->dispatch + 1;
    return true;
}

ROUTINE php_stack_step(struct workspace *space)
{
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;
    struct reading *reading = space ? reading_of(space) : NULL;

    if (!walk || !reading)
        return STACK_STEP_PASS;

    struct progress *progress = (struct progress *)walk->php.words;

    if (!progress->has_begun)
        begin(space, walk, reading);
    if (!progress->next_frame) {
        walk->php.is_absent = true;
        return STACK_STEP_PASS;
    }
    if (!walk->is_over && !walk->is_in_file && leave_compiled_code(walk, &reading->view, progress))
        return STACK_STEP_UNWOUND;
    if (!walk->is_over &&
        (progress->levels_done > walk->level || !stack_is_in_code(walk, &walk->php)))
        return STACK_STEP_PASS;
    php_stack_push(space);
    return walk->is_over || progress->levels_done <= walk->level || walk->stack.count >= walk->depth
               ? STACK_STEP_AGAIN
               : STACK_STEP_PASS;
}
