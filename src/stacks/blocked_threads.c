/*
 * No BPF program runs in a thread that stays asleep. /proc shows its pc and stack pointer, from
 * which its stack is walked here, with the walkers' own step.
 */
#include "stacks/blocked_threads.h"

#include <string.h>

#include "base/procfs.h"
#include "process/children.h"
#include "stacks/private.h"

static inline bool unwind_read(void *process, __u64 address, __u64 *word)
{
    return process_read(process, address, word, sizeof(*word));
}

#include "abi/unwind_step.h"

static struct unwind_rule rule_at(const struct process *process, uint64_t address)
{
    const struct module *module = process_module_at(process, address);

    return module ? elf_unwind_rule_at(module->elf, address - module->bias)
                  : (struct unwind_rule){.kind = UNWIND_UNKNOWN};
}

/* /proc does not show the frame pointer, so the walk ends at a frame that needs it too early. */
static uint64_t intern_stack(struct stacks *stacks, struct process *process, pid_t tid,
                             struct unwind_cursor cursor)
{
    struct stack_message stack = {0};
    enum unwind_result result = UNWIND_CALLED;

    while (stack.count < STACK_MAX_DEPTH && result != UNWIND_FINISHED && result != UNWIND_LOST) {
        struct unwind_rule rule = rule_at(process, cursor.pc - (result == UNWIND_CALLED));

        stack.entries[stack.count++] = (struct stack_entry){cursor.pc, .kind = STACK_JIT};
        result = rule.kind == UNWIND_UNKNOWN ? UNWIND_LOST : unwind_step(&cursor, rule, process);
    }
    stack.is_cut_short = result != UNWIND_FINISHED;
    vector_for_each(language, &stacks->languages)
        if (language->namer->add_to_sleeper)
            language->namer->add_to_sleeper(language->self, process, tid, &stack);
    return stacks_intern(stacks, process, &stack);
}

static bool read_entry(const struct process *process, pid_t tid, const char *name, struct text *out)
{
    return procfs_read(out, "%s/task/%d/%s", process->directory, tid, name) && out->length > 0;
}

/* The line says "running", or ends in the stack pointer and the pc. */
static bool read_cursor(struct text *line, struct unwind_cursor *cursor)
{
    char *last = strrchr(line->bytes, ' ');

    if (!last)
        return false;
    *last = '\0';

    const char *before = strrchr(line->bytes, ' ');

    cursor->pc = strtoull(last + 1, NULL, 16);
    cursor->sp = before ? strtoull(before, NULL, 16) : 0;
    return cursor->sp != 0;
}

void blocked_threads_list(struct stacks *stacks, struct process *process,
                          struct blocked_threads *out)
{
    struct process_ids threads = {0};
    struct text text = {0};

    process_list_threads(process, &threads);
    vector_for_each(tid, &threads) {
        struct blocked_thread thread = {.tid = *tid};
        struct unwind_cursor cursor = {0};

        if (!read_entry(process, thread.tid, "syscall", &text) || !read_cursor(&text, &cursor))
            continue;
        thread.stack = intern_stack(stacks, process, thread.tid, cursor);
        if (read_entry(process, thread.tid, "comm", &text))
            memcpy(thread.name, text.bytes, MIN(text.length - 1, sizeof(thread.name) - 1));
        vector_push(out, thread);
    }
    vector_close(&threads);
    text_close(&text);
}
