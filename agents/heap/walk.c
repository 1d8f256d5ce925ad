/*
 * Walks the stack of an allocation, and gives each distinct stack a number.
 *
 * A walk only hashes, with one cached rule for each return address. The rare stack that is new is
 * walked once more, straight into the ring. The quick walk knows only the frames that the full one
 * has met, found plain and seen lead to known code. At any other, the full walk starts over. Most
 * stacks take neither, but are recognised by their layout (layouts.h).
 *
 * The agent knows no language. In a program that has one, it shows each new stack to the BPF
 * walker. If that finds more than native frames there, it takes this stack again whenever the
 * budget allows (abi/heap/walk_budget.h).
 */
#include "agents/heap/layouts.h"

enum {
    RULE_SET_BITS = 14,

    KNOWN_STACK_BITS = 20,
    KNOWN_STACK_PROBES = 64,
    GUESSED_FRAME_BYTES = 1 << 20,
    SMALL_FRAME_BYTES = 64,
};

#define FRAME_IS_ALLOCATORS (UINT64_C(1) << 63)
#define FRAME_IS_TRIED (UINT64_C(1) << 62) /* its rule has led to code that has a rule */
#define FRAME_IS_AMBIGUOUS ((uint64_t)HEAP_FILE_IS_AMBIGUOUS << HEAP_ADDRESS_BITS)
#define STACK_NUMBER_MASK ((uint64_t)HEAP_STACK_WORDS - 1)

/* Threads write these without a lock. Half of one and half of another matches no address. */
struct cached_rule {
    uint64_t sealed_frame;
    uint64_t rule;
};

union rule_word {
    struct unwind_rule rule;
    uint64_t word;
};

struct reader {
    uint64_t page;    /* the last that was read */
    bool is_doubtful; /* the rule is a guess or untried, so addresses may be anything */
};

struct walked {
    uint64_t frames_hash; /* the same in each process of the channel, only for the same frames */
    uint64_t hash;
    uint32_t depth;
    bool is_cut_short;
    bool is_nested;
};

static struct cached_rule rules[1 << RULE_SET_BITS][2] PAGE_ALIGNED;
static struct quick_rules quick_rules PAGE_ALIGNED;

static uint64_t known_stacks[1 << KNOWN_STACK_BITS] PAGE_ALIGNED; /* a hash above a number */

static inline uint64_t seal(uint64_t frame, uint64_t rule)
{
    return frame ^ rule ^ rule >> 24;
}

void walk_forget_rules_in(uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < 2 << RULE_SET_BITS; i++) {
        struct cached_rule *cached = &rules[i / 2][i % 2];
        uint64_t pc = seal(LOAD(cached->sealed_frame), LOAD(cached->rule)) & HEAP_ADDRESS_MASK;

        if (pc > start && pc <= end)
            *cached = (struct cached_rule){0};
    }
    for (size_t i = 0; i < 1 << QUICK_INDEX_BITS; i++) {
        uint64_t tag = (union quick_rule){LOAD(quick_rules.by_key[i].word)}.tag;
        uint64_t pc = (tag - 1) << QUICK_INDEX_BITS | i;

        if (pc > start && pc <= end)
            STORE(quick_rules.by_key[i].word, 0);
    }
    layouts_forget_guesses();
}

AGENT_EXPORT void walk_forget_rules(void)
{
    walk_forget_rules_in(0, HEAP_ADDRESS_MASK);
}

void walk_reset(void)
{
    heap_wipe(rules, sizeof(rules));
    heap_wipe(&quick_rules, sizeof(quick_rules));
    heap_wipe(pages_known, sizeof(pages_known));
    heap_wipe(known_stacks, sizeof(known_stacks));
    layouts_reset();
}

static inline __attribute__((always_inline)) bool unwind_read(void *context, __u64 address,
                                                              __u64 *word)
{
    struct reader *reader = context;
    uint64_t page = address / HEAP_PAGE_BYTES;

    address -= address % sizeof(*word);
    if (__builtin_expect(page != reader->page, 0)) {
        if (!(reader->is_doubtful ? pages_probe(page) : pages_is_readable(page)))
            return false;
        reader->page = page;
    }
    *word = *(const uint64_t *)address;
    return true;
}

#include "abi/unwind_step.h"

static bool is_allocators(uint64_t pc)
{
    const struct heap_allocators *allocators = &heap_setup.allocators;

    for (uint64_t i = 0; i < allocators->range_count; i++)
        if (pc >= allocators->ranges[i].start && pc < allocators->ranges[i].end)
            return true;
    return pc + 1 == heap_setup.borrowed.return_address;
}

static __attribute__((noinline)) struct cached_rule learn_rule(struct cached_rule set[2],
                                                               uint64_t pc)
{
    struct cached_rule second = {LOAD(set[1].sealed_frame), LOAD(set[1].rule)};
    uint16_t file = 0;

    if ((seal(second.sealed_frame, second.rule) & HEAP_ADDRESS_MASK) == pc)
        return second;

    union rule_word found = {objects_find_rule(pc - 1, &file)};
    uint64_t frame = (pc & HEAP_ADDRESS_MASK) | (uint64_t)file << HEAP_ADDRESS_BITS |
                     (is_allocators(pc - 1) ? FRAME_IS_ALLOCATORS : 0);
    struct cached_rule learnt = {seal(frame, found.word), found.word};

    set[1] = set[0];
    set[0] = learnt;
    return learnt;
}

static inline struct cached_rule *rule_set(uint64_t pc)
{
    return rules[(pc ^ pc >> RULE_SET_BITS) % (1 << RULE_SET_BITS)];
}

static void mark_as_tried(struct cached_rule cached)
{
    struct cached_rule *set = rule_set(seal(cached.sealed_frame, cached.rule) & HEAP_ADDRESS_MASK);

    for (size_t i = 0; i < 2; i++)
        CLAIM(set[i].sealed_frame, cached.sealed_frame, cached.sealed_frame ^ FRAME_IS_TRIED);
}

static inline struct cached_rule find_rule(uint64_t pc)
{
    struct cached_rule *set = rule_set(pc);
    struct cached_rule cached = {LOAD(set->sealed_frame), LOAD(set->rule)};

    if (__builtin_expect((seal(cached.sealed_frame, cached.rule) & HEAP_ADDRESS_MASK) != pc, 0))
        return learn_rule(set, pc);
    return cached;
}

/*
 * musl has neither unwind tables nor frame pointers. Its functions that allocate for a caller, such
 * as strdup, only push a few registers, so their return address is the first on the stack.
 */
static __attribute__((noinline)) struct unwind_rule search_small_frame(uint64_t sp)
{
    struct reader reader = {(sp - 1) / HEAP_PAGE_BYTES, .is_doubtful = true};
    __u64 word;

    for (int32_t size = sizeof(word); size <= SMALL_FRAME_BYTES; size += sizeof(word)) {
        if (!unwind_read(&reader, sp + size - sizeof(word), &word))
            break;
        if (word <= HEAP_ADDRESS_MASK &&
            (union rule_word){.word = find_rule(word).rule}.rule.kind != UNWIND_UNKNOWN &&
            pages_can_read(word - sizeof(word), sizeof(word))) {
            __builtin_memcpy(&word, (const void *)(word - sizeof(word)), sizeof(word));
            if (arch_follows_call(word))
                return (struct unwind_rule){size, UNWIND_SP};
        }
    }
    return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
}

/* UNWIND_UNKNOWN has the step follow the frame pointer, or end the stack if that is 0. */
static struct unwind_rule guess_rule(uint64_t sp, uint64_t fp, bool is_first_and_in_file)
{
    if (fp - sp <= GUESSED_FRAME_BYTES)
        return (struct unwind_rule){.kind = UNWIND_UNKNOWN};
    if (is_first_and_in_file)
        return search_small_frame(sp);
    return (struct unwind_rule){.kind = fp ? UNWIND_UNSUPPORTED : UNWIND_UNKNOWN};
}

static bool has_walker(void)
{
    return heap_setup.answers && LOAD(heap_setup.channel->has_walker);
}

/* Sends the frames as those of the stack with this number, unless it is 0. */
static struct walked walk(struct unwind_cursor cursor, uint32_t number, uint32_t limit)
{
    struct reader reader = {.page = (cursor.sp - 1) / HEAP_PAGE_BYTES};
    struct walked walked = {.is_cut_short = true};
    bool has_guessed = false;
    struct cached_rule untried = {0}; /* the last frame's */

    for (uint64_t pc = cursor.pc; walked.depth < limit;) {
        struct cached_rule cached = find_rule(pc);
        uint64_t frame = seal(cached.sealed_frame, cached.rule);
        struct unwind_rule rule = (union rule_word){.word = cached.rule}.rule;

        bool is_ambiguous = frame & FRAME_IS_AMBIGUOUS;
        bool is_trusted =
            (frame & (FRAME_IS_TRIED | FRAME_IS_ALLOCATORS)) || rule.kind == UNWIND_END;

        if (untried.sealed_frame && rule.kind != UNWIND_UNKNOWN)
            mark_as_tried(untried);
        untried = is_trusted || rule.kind == UNWIND_UNKNOWN ? (struct cached_rule){0} : cached;
        frame &= ~FRAME_IS_TRIED;
        if (is_trusted && !is_ambiguous)
            quick_learn(&quick_rules, pc, rule, frame & FRAME_IS_ALLOCATORS);
        if (frame & FRAME_IS_ALLOCATORS)
            return (struct walked){.is_nested = true};
        walked.hash = heap_hash_add(walked.hash, is_ambiguous ? frame : pc);
        walked.frames_hash = heap_hash_add(walked.frames_hash, frame & ~FRAME_IS_AMBIGUOUS);
        walked.depth++;
        if (number && !send_stack_word(number + walked.depth, frame & ~FRAME_IS_AMBIGUOUS))
            return (struct walked){0};
        if (rule.kind == UNWIND_UNKNOWN) {
            if (!(frame >> HEAP_ADDRESS_BITS) && has_walker())
                break; /* generated code, which the walker does better than a guess */
            rule =
                guess_rule(cursor.sp, cursor.fp, walked.depth == 1 && frame >> HEAP_ADDRESS_BITS);
            has_guessed = true;
        }
        reader.is_doubtful = has_guessed || !is_trusted;

        enum unwind_result result = unwind_step(&cursor, rule, &reader);

        if (result == UNWIND_FINISHED || result == UNWIND_LOST) {
            walked.is_cut_short = result == UNWIND_LOST;
            break;
        }
        /* Frames are kept as return addresses, which name the byte before them. */
        pc = cursor.pc + (result == UNWIND_INTERRUPTED);
    }
    return walked;
}

/* A number for a stack of so many words, or 0. */
static uint32_t reserve(uint32_t depth)
{
    struct heap_channel *channel = heap_setup.channel;
    uint32_t last = HEAP_STACK_WORDS - 1 - depth;
    uint32_t number = LOAD(channel->stack_words_used);

    if (!send_has_room(1 + depth))
        return 0;
    if (number <= last)
        number = ADD(channel->stack_words_used, 1 + depth);
    return number >= HEAP_STACK_FIRST && number <= last ? number : 0;
}

/* The slot that holds the stack or else is to, and its number or 0. NULL if there is no room. */
static inline uint64_t *find_in(uint64_t *table, unsigned bits, uint64_t hash, uint32_t *number)
{
    for (uint64_t probe = 0; probe < KNOWN_STACK_PROBES; probe++) {
        uint64_t *known = &table[((hash ^ hash >> 40) + probe) % (1 << bits)];
        uint64_t word = __atomic_load_n(known, __ATOMIC_ACQUIRE);

        *number = word & STACK_NUMBER_MASK;
        if (!word || (word ^ hash) <= STACK_NUMBER_MASK)
            return known;
    }
    *number = 0;
    return NULL;
}

static inline uint64_t *find_known(uint64_t hash, uint32_t *number)
{
    return find_in(known_stacks, KNOWN_STACK_BITS, hash, number);
}

/* If another thread wins the slot, the stack gets a second number, which does no harm. */
static uint32_t make_known(uint64_t *known, uint64_t hash, uint32_t number)
{
    if (number)
        CLAIM(*known, 0, (hash & ~STACK_NUMBER_MASK) | number);
    return number;
}

/* A fork's own table lacks what its siblings have sent, which sonde would keep once for each. */
static uint64_t *find_sent(uint64_t hash, uint32_t *number)
{
    return find_in(heap_setup.channel->sent_stacks, HEAP_SENT_STACK_BITS, hash, number);
}

static uint32_t publish_frames(const struct unwind_cursor *start, const struct walked *first,
                               uint64_t flags)
{
    uint64_t key = heap_hash_add(first->frames_hash, flags);
    uint32_t number;
    uint64_t *sent = find_sent(key, &number);

    if (number || !(number = reserve(first->depth)))
        return number;

    struct walked walked = walk(*start, number, first->depth);
    uint64_t header = walked.depth | flags | (walked.is_cut_short ? HEAP_STACK_CUT_SHORT : 0);

    if (!walked.depth || !send_stack_word(number, header))
        return 0;
    return sent && walked.frames_hash == first->frames_hash ? make_known(sent, key, number)
                                                            : number;
}

static uint32_t publish_id(uint64_t key, uint64_t id, uint64_t unwalked)
{
    uint32_t number;
    uint64_t *sent = find_sent(key, &number);

    if (number || !(number = reserve(1)))
        return number;
    if (!send_stack_word(number + 1, id) ||
        !send_stack_word(number, 1 | HEAP_STACK_WALKED | unwalked << HEAP_STACK_NATIVE_SHIFT))
        return 0;
    return sent ? make_known(sent, key, number) : number;
}

static uint32_t number_of_id(uint64_t id, uint32_t unwalked)
{
    uint64_t key = heap_hash_add(id, unwalked);
    uint32_t number;
    uint64_t *known = find_known(key, &number);

    return number || !known ? number : make_known(known, key, publish_id(key, id, unwalked));
}

/* A language may treat small blocks apart, so they have stacks of their own. */
static inline uint64_t key_of(uint64_t hash, uint64_t size)
{
    return size < HEAP_LARGE_BLOCK_BYTES ? hash : ~hash;
}

/* A stack that has a language's frames is known by another key, so that no other pays for it. */
static inline uint64_t unwalked_key_of(uint64_t hash, uint64_t size)
{
    return heap_hash_add(key_of(hash, size), HEAP_STACK_UNWALKED);
}

/* The number of such a stack, if this block is to go without those frames. Otherwise 0. */
static __attribute__((noinline)) uint32_t spare_walker(uint64_t hash, uint64_t size)
{
    uint32_t number;

    find_known(unwalked_key_of(hash, size), &number);
    return number && !query_is_affordable(heap_site_of(number, size)) ? number : 0;
}

static uint32_t number_with_language(const struct unwind_cursor *start, uint64_t size,
                                     const struct walked *walked, uint64_t id)
{
    uint64_t key = unwalked_key_of(walked->hash, size);
    uint32_t unwalked;
    uint64_t *known = find_known(key, &unwalked);

    if (!unwalked && known)
        unwalked = make_known(known, key, publish_frames(start, walked, HEAP_STACK_UNWALKED));
    return number_of_id(id, unwalked);
}

static __attribute__((noinline)) uint32_t walk_fully(const struct unwind_cursor *start,
                                                     uint64_t size, bool has_asked_budget)
{
    struct walked walked = walk(*start, 0, HEAP_STACK_DEPTH);

    if (walked.is_nested)
        return HEAP_STACK_NESTED;

    uint64_t key = key_of(walked.hash, size);
    uint32_t number;
    uint64_t *known = find_known(key, &number);
    uint64_t id = 0;

    if (!number && !has_asked_budget)
        number = spare_walker(walked.hash, size);
    if (!number && known &&
        (!has_walker() || query_walker(start, size < HEAP_LARGE_BLOCK_BYTES, &id)))
        number = id ? number_with_language(start, size, &walked, id)
                    : make_known(known, key, publish_frames(start, &walked, 0));
    if (number)
        return number;
    ADD(heap_setup.channel->drops.counts.stacks, 1);
    return HEAP_STACK_UNKNOWN;
}

static __attribute__((noinline)) uint32_t walk_quickly(const struct unwind_cursor *start,
                                                       uint64_t size, uint32_t *guess)
{
    struct quick_walk quick = {start->pc, start->sp, start->fp};
    uint64_t readable_end = pages_end_below(start->sp);
    enum quick_kind kind = QUICK_CALLED;
    uint32_t depth = 0;
    uint32_t number;

    for (; kind == QUICK_CALLED && depth < HEAP_STACK_DEPTH; depth++)
        kind = quick_step(&quick, &quick_rules, quick.pc, &readable_end);
    if (kind == QUICK_NESTED)
        return HEAP_STACK_NESTED;
    if (kind != QUICK_END && kind != QUICK_CALLED)
        return walk_fully(start, size, false);
    find_known(key_of(quick.hash, size), &number);
    if (number && kind == QUICK_END)
        layouts_note(guess, start, depth, number, &quick_rules);
    return number ?: spare_walker(quick.hash, size) ?: walk_fully(start, size, true);
}

uint32_t walk_stack(const struct unwind_cursor *start, uint64_t size)
{
    struct quick_walk quick = {start->pc, start->sp, start->fp};
    uint64_t readable_end = pages_end_below(start->sp);
    uint32_t *guess;

    quick_step(&quick, &quick_rules, quick.pc, &readable_end);
    return layouts_recognise(start, quick.pc, size < HEAP_LARGE_BLOCK_BYTES, &guess)
               ?: walk_quickly(start, size, guess);
}
