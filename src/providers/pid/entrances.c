/*
 * Long jumps are sought for each of a file's first few functions, and then gathered once for all.
 * Short ones can only come from the neighbours.
 */
#include "providers/pid/entrances.h"

#include "arch/scan.h"
#include "base/memory.h"
#include "base/thread.h"

enum {
    MAX_CODE_BYTES = 1 << 30,
    MOST_SEARCHES = 6,     /* in a file */
    PIECE_BYTES = 2 << 20, /* of code, that a thread takes at a time */
};

/* A bit for each byte of code that a jump from another unwind entry may go to. */
struct far_targets {
    uint64_t start;
    uint64_t size;
    uint8_t bits[];
};

struct searched_file {
    size_t searches;
    struct far_targets *targets; /* NULL until they are needed */
};

/* Of one segment, for the jumps to a body. Two threads share it. */
struct search {
    const struct body *body;
    struct scan scan;
    size_t next_piece;
};

struct jump {
    uint64_t from;
    uint64_t target;
};

struct searcher {
    struct search *search;
    VECTOR(struct jump) found;
};

static void scan_range(struct elf_file *elf, struct code_range range, scan_visitor *visit,
                       void *context, void (*search)(const struct scan *))
{
    struct scan scan = {.address = range.start, .visit = visit, .context = context};

    scan.bytes = elf_bytes_at(elf, range.start, &scan.size);
    if (scan.bytes && range.start < range.end) {
        scan.size = MIN(scan.size, range.end - range.start);
        search(&scan);
    }
}

static void note_far_target(void *context, uint64_t from, uint64_t target)
{
    struct far_targets *targets = context;
    uint64_t at = target - targets->start;

    (void)from;
    if (at < targets->size)
        targets->bits[at / 8] |= 1 << at % 8;
}

static struct far_targets *find_far_targets(struct elf_file *elf)
{
    struct elf_functions functions = elf_functions(elf);
    uint64_t start = functions.count ? functions.items[0].start : 0;
    uint64_t size = functions.count ? functions.items[functions.count - 1].end - start : 0;
    struct far_targets *targets;

    size = MIN(size, (uint64_t)MAX_CODE_BYTES);
    targets = memory_alloc(sizeof(*targets) + size / 8 + 1);
    targets->start = start;
    targets->size = size;
    for (size_t i = 0; i < functions.count; i++)
        scan_range(elf, (struct code_range){functions.items[i].start, functions.items[i].end},
                   note_far_target, targets, scan_long_jumps);
    return targets;
}

static uint64_t part_start(const struct body *body, uint64_t address)
{
    for (size_t i = 0; i < body->parts.count; i++)
        if (address >= body->parts.items[i].start && address < body->parts.items[i].end)
            return body->parts.items[i].start;
    return 0;
}

static bool is_reached_from_another_part(const struct body *body, const struct step *step)
{
    for (uint32_t i = step->first_jumper; i != STEP_NONE; i = body->steps.items[i].next_jumper)
        if (part_start(body, body->steps.items[i].address) != part_start(body, step->address))
            return true;
    return false;
}

static void add_far_entrance(struct body *body, struct step *step)
{
    if (step->is_reachable && !is_reached_from_another_part(body, step))
        step->is_entrance = true;
}

static void check_long_jump(struct body *body, uint64_t from, uint64_t target)
{
    uint32_t step = body_step_at(body, target);
    const struct elf_function *source = step == STEP_NONE ? NULL : elf_function_at(body->elf, from);

    if (source && (target < source->start || target >= source->end))
        add_far_entrance(body, &body->steps.items[step]);
}

static void note_jump(void *context, uint64_t from, uint64_t target)
{
    struct searcher *searcher = context;

    vector_push(&searcher->found, {from, target});
}

static void *search_pieces(void *context)
{
    struct search *search = ((struct searcher *)context)->search;
    const struct scan *whole = &search->scan;
    size_t at;

    while ((at = __atomic_fetch_add(&search->next_piece, PIECE_BYTES, __ATOMIC_RELAXED)) <
           whole->size) {
        size_t size = MIN(whole->size - at, (size_t)PIECE_BYTES + SCAN_LONG_JUMP_BYTES);
        struct scan piece = {whole->bytes + at, size, whole->address + at, note_jump, context};

        vector_for_each(part, &search->body->parts)
            scan_long_jumps_to(&piece, part->start, part->end - part->start);
    }
    return NULL;
}

static void search_segment(struct body *body, struct scan scan)
{
    struct search search = {body, scan};
    struct searcher searchers[] = {{&search}, {&search}};
    struct job job = {0};

    if (scan.size > PIECE_BYTES)
        job_start(&job, search_pieces, &searchers[1]);
    search_pieces(&searchers[0]);
    job_finish(&job);
    for (size_t i = 0; i < COUNT_OF(searchers); i++) {
        vector_for_each(jump, &searchers[i].found)
            check_long_jump(body, jump->from, jump->target);
        vector_close(&searchers[i].found);
    }
}

/* False if the unwind entries do not say where the code is. */
static bool search_far_entrances(struct body *body)
{
    struct elf_frame_entries entries = elf_frame_entries(body->elf);
    struct cfi_entry first, last;
    struct elf_range code;

    if (entries.count == 0 || !elf_frame_entry(&entries, 0, &first) ||
        !elf_frame_entry(&entries, entries.count - 1, &last))
        return false;
    for (size_t next = 0; elf_next_code_segment(body->elf, &next, &code);) {
        struct scan scan = {.address = MAX(code.start, first.start)};

        if (scan.address >= MIN(code.end, last.end))
            continue;
        scan.bytes = elf_bytes_at(body->elf, scan.address, &scan.size);
        scan.size = MIN(scan.size, last.end - scan.address);
        search_segment(body, scan);
    }
    return true;
}

static void add_far_entrances(const struct far_targets *targets, struct body *body)
{
    vector_for_each(step, &body->steps) {
        uint64_t at = step->address - targets->start;

        if (at < targets->size && targets->bits[at / 8] >> at % 8 & 1)
            add_far_entrance(body, step);
    }
}

static void check_short_jump(void *context, uint64_t from, uint64_t target)
{
    struct body *body = context;
    uint32_t step = body_step_at(body, target);
    const struct elf_function *neighbour;
    struct instruction in;

    if (step == STEP_NONE || body->steps.items[step].is_entrance || body_holds(body, from))
        return;
    neighbour = elf_function_at(body->elf, from);
    if (neighbour && body_decode_around(body->elf, neighbour->start, from, &in) &&
        in.target == target)
        body_add_entrance(body, step);
}

static size_t count_entrances(const struct body *body)
{
    size_t count = 0;

    vector_for_each(step, &body->steps)
        count += step->is_entrance;
    return count;
}

bool entrances_complete(const struct body *known)
{
    if (!known->lacks_far_entrances)
        return false;

    struct body *body = (struct body *)known; /* it only learns what was true all along */
    void **slot = table_put(&body->entrances->files, &body->elf, sizeof(body->elf));
    struct searched_file *file = *slot ?: (*slot = memory_alloc(sizeof(*file)));
    size_t count = count_entrances(body);

    body->lacks_far_entrances = false;
    file->searches += body->parts.count;
    if (file->searches > MOST_SEARCHES || !search_far_entrances(body)) {
        file->targets = file->targets ?: find_far_targets(body->elf);
        add_far_entrances(file->targets, body);
    }
    return count_entrances(body) > count;
}

bool entrances_include(const struct body *body, uint32_t step)
{
    entrances_complete(body);
    return body->steps.items[step].is_entrance;
}

void entrances_add_foreign(struct entrances *entrances, struct body *body)
{
    struct code_range own = body->parts.items[0];

    body->entrances = entrances;
    body->lacks_far_entrances = true;
    scan_range(body->elf, (struct code_range){own.start - SCAN_SHORT_JUMP_REACH, own.start},
               check_short_jump, body, scan_short_jumps);
    scan_range(body->elf, (struct code_range){own.end, own.end + SCAN_SHORT_JUMP_REACH},
               check_short_jump, body, scan_short_jumps);
}

void entrances_close(struct entrances *entrances)
{
    table_for_each(entry, &entrances->files) {
        free(((struct searched_file *)entry->value)->targets);
        free(entry->value);
    }
    table_close(&entrances->files);
}
