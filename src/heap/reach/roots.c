/*
 * Roots are all writable memory but for what holds only leftovers: the allocator's free space and
 * bookkeeping, stacks below their pointers, the stacks of threads that have ended, and sonde's own.
 */
#include "heap/reach/roots.h"

#include <string.h>
#include <sys/mman.h>

#include "arch/thread_state.h"
#include "base/text.h"

enum {
    THREAD_RECORD_BYTES =
        2304, /* glibc's struct pthread, which holds pthread_setspecific's values */
};

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;

    return ORDER(a->start, b->start);
}

void spans_sort(struct spans *spans)
{
    vector_sort(spans, compare_spans);
}

const struct span *spans_after(const struct spans *spans, uint64_t address)
{
    return spans->items + vector_count_up_to(spans, end, address);
}

static bool covers(struct span span, uint64_t address)
{
    return address >= span.start && address < span.end;
}

/* Whether this thread called exit(), whose frames and registers hold nothing of the program's. */
static bool is_exiting(const struct live_heap *live_heap, struct span stack, uint64_t sp)
{
    return covers(stack, sp) && covers(stack, live_heap->exit_stack_pointer) &&
           sp <= live_heap->exit_stack_pointer;
}

/* A thread that runs elsewhere, as on a coroutine's stack, may be using any part of its own. */
static void add_stack(const struct searched_process *searched, struct span stack, bool is_first,
                      struct roots *out)
{
    bool is_in_use = is_first;

    vector_for_each(registers, searched->threads) {
        uint64_t sp = thread_sp(registers);

        if (covers(stack, sp)) {
            stack.start = is_exiting(searched->live_heap, stack, sp)
                              ? searched->live_heap->exit_stack_pointer
                              : MAX(stack.start, sp - THREAD_RED_ZONE_BYTES);
            is_in_use = true;
            break;
        }
        is_in_use |= covers(stack, thread_storage_pointer(registers));
    }
    if (is_in_use)
        vector_push(&out->stacks, stack);
}

static void add_registers(const struct searched_process *searched, struct roots *out)
{
    const struct live_heap *live_heap = searched->live_heap;

    for (size_t i = 0; i < live_heap->exit_root_count; i++)
        vector_push(&out->words, live_heap->exit_roots[i]);
    vector_for_each(registers, searched->threads) {
        const struct mapping *stack = process_mapping_at(searched->process, thread_sp(registers));
        uint64_t words[sizeof(*registers) / sizeof(uint64_t)];

        if (stack &&
            is_exiting(live_heap, (struct span){stack->start, stack->end}, thread_sp(registers)))
            continue;
        memcpy(words, registers, sizeof(words));
        for (size_t i = 0; i < COUNT_OF(words); i++)
            vector_push(&out->words, words[i]);
    }
}

static void find_leftovers(const struct searched_process *searched, struct spans *out)
{
    vector_for_each(mapping, &searched->live_heap->mappings)
        if (!mapping->stack && searched->live_heap_is_whole)
            vector_push(out, (struct span){mapping->address, mapping->address + mapping->size});
    vector_for_each(module, &searched->process->modules)
        if (allocators_is_sondes(*module) ||
            allocators_in(searched->allocators, *module)->is_only_an_allocator)
            vector_push(out, (struct span){(*module)->start, (*module)->end});
}

void roots_leave_out(struct roots *roots, struct spans *gaps)
{
    struct spans kept = {0};

    spans_sort(gaps);
    vector_for_each(root, &roots->memory) {
        struct span rest = *root;

        for (const struct span *gap = spans_after(gaps, rest.start);
             gap < gaps->items + gaps->count && gap->start < rest.end; gap++) {
            struct span before = rest;

            before.end = gap->start;
            if (before.start < before.end)
                vector_push(&kept, before);
            rest.start = MAX(rest.start, gap->end);
        }
        if (rest.start < rest.end)
            vector_push(&kept, rest);
    }
    vector_close(&roots->memory);
    roots->memory = kept;
}

/* A static program takes its first thread's storage from the start of the heap. */
static void add_heap(const struct searched_process *searched, struct span heap, struct roots *out)
{
    vector_for_each(registers, searched->threads) {
        uint64_t storage = thread_storage_pointer(registers);

        if (covers(heap, storage))
            vector_push(&out->memory, (struct span){heap.start, storage + THREAD_RECORD_BYTES});
    }
}

static bool can_hold_pointers(const struct mapping *mapping)
{
    return (mapping->protection & PROT_WRITE) && !strstr(mapping->path, "memfd:sonde-") &&
           (!string_starts_with(mapping->path, "/dev/") ||
            string_starts_with(mapping->path, "/dev/zero") ||
            string_starts_with(mapping->path, "/dev/shm/"));
}

static void sort_out_mappings(const struct searched_process *searched, struct roots *out)
{
    vector_for_each(mapping, &searched->live_heap->mappings) {
        struct span whole = {mapping->address, mapping->address + mapping->size};
        enum mapping_use use =
            mapping->stack ? searched->use_of(searched->context, mapping) : MAPPING_ALLOCATORS;

        if (use == MAPPING_ALLOCATORS) {
            mapping->stack = 0;
        } else if (use == MAPPING_LANGUAGES) {
            vector_push(&out->words, mapping->address);
        } else if (use == MAPPING_THREAD_STACK) {
            mapping->reach = REACH_REACHABLE; /* so that the scan does not enter it */
            add_stack(searched, whole, false, out);
        }
    }
}

void roots_find(const struct searched_process *searched, struct roots *out)
{
    struct spans leftovers = {0};

    sort_out_mappings(searched, out);
    find_leftovers(searched, &leftovers);
    vector_for_each(mapping, &searched->process->mappings) {
        struct span whole = {mapping->start, mapping->end};

        whole.is_allocators =
            mapping->module && allocators_in(searched->allocators, mapping->module)->has_malloc;
        if (string_equals(mapping->path, "[stack]"))
            add_stack(searched, whole, true, out);
        else if (string_equals(mapping->path, "[heap]") && searched->live_heap_is_whole)
            add_heap(searched, whole, out);
        else if (can_hold_pointers(mapping))
            vector_push(&out->memory, whole);
    }
    roots_leave_out(out, &leftovers);
    add_registers(searched, out);
    vector_close(&leftovers);
}

void roots_close(struct roots *roots)
{
    vector_close(&roots->memory);
    vector_close(&roots->stacks);
    vector_close(&roots->words);
}
