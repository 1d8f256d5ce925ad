/*
 * A walk is wasted on a block that is freed before any report, and nearly all are. So walks get a
 * share of the processes' processor time, and a reserve for bursts.
 *
 * While half of the reserve is left, a site that keeps its blocks has every one walked. The other
 * sites are thinned until they fit the share: the busiest first, and those that grow last.
 */
#include "heap/trackers/agent/walk_budget.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"

#define PERIOD_NS (20 * NS_PER_MS)
#define LOAD_PERIOD_NS (200 * NS_PER_MS)
#define MEMORY_NS NS_PER_SECOND /* in which a site's counts fade to 1/e */
#define RESERVE_NS (2 * NS_PER_SECOND)

#define COST_SHARE 0.01
#define LEAST_LOAD 0.1 /* what uses less of a processor is taken to have time to spare */
#define FORGOTTEN_BLOCKS 0.1
#define GROWING_BLOCKS 0.5

enum {
    KEEPS_ONE_IN = 8,
    GROWING_WEIGHT = 16,
    MOST_THINNING = 24,
};

struct site {
    float allocated; /* lately */
    float kept;      /* the same, less those that were released */
    float rate;      /* of allocations, in a second */
    uint32_t in_period;
    bool is_listed;
};

struct walk_budget {
    struct channel *channel;
    uint64_t shared_out_ns;
    uint64_t allowed_ns;
    uint64_t load_ns; /* when it was measured */
    uint64_t processor_ns;
    double load;
    VECTOR(uint16_t) listed;
    struct site sites[1 << HEAP_SITE_BITS];
};

void walk_budget_open(struct channel *channel)
{
    struct walk_budget *budget = channel->walk_budget = memory_alloc(sizeof(*budget));

    budget->channel = channel;
    budget->shared_out_ns = clock_now_ns();
    channel->memory->walk_budget.allowed_ns = budget->allowed_ns = RESERVE_NS;
}

/* NULL if the stack has only native frames. */
static struct site *site_of(struct walk_budget *budget, uint32_t stack, uint64_t size)
{
    uint64_t header = budget->channel->stack_words[stack];

    if (!(header & (HEAP_STACK_WALKED | HEAP_STACK_UNWALKED)))
        return NULL;

    uint16_t index =
        heap_site_of(header & HEAP_STACK_WALKED ? header >> HEAP_STACK_NATIVE_SHIFT : stack, size);
    struct site *site = &budget->sites[index];

    if (!site->is_listed)
        vector_push(&budget->listed, index);
    site->is_listed = true;
    return site;
}

static void note_change(void *budget, const struct block *block, int blocks)
{
    struct site *site = block->is_inherited ? NULL : site_of(budget, block->stack, block->size);

    if (site)
        site->kept += (float)blocks;
}

/* Mappings are released in parts, and count as kept: they are few, and each matters. */
void walk_budget_note(struct walk_budget *budget, struct live_heap *live_heap,
                      const struct live_heap_event *event)
{
    if (event->kind != EVENT_ALLOCATE && event->kind != EVENT_POOL_ALLOCATE &&
        event->kind != EVENT_MAP)
        return;

    struct site *site = site_of(budget, event->stack,
                                event->size * (event->kind == EVENT_MAP ? HEAP_PAGE_BYTES : 1));

    if (site) {
        site->in_period++;
        site->kept += event->kind == EVENT_MAP ? 1 : 0;
        live_heap->observer = (struct live_heap_observer){note_change, budget};
    }
}

/* The sum falls when a worker ends, which gives the least load for one period. */
static void measure_load(struct walk_budget *budget, uint64_t now_ns)
{
    double before_ns = (double)budget->processor_ns;

    if (now_ns - budget->load_ns < LOAD_PERIOD_NS)
        return;
    budget->processor_ns = 0;
    vector_for_each(sender, &budget->channel->senders)
        if ((*sender)->member)
            budget->processor_ns += clock_processor_ns((*sender)->member->pid);
    budget->load = MAX(LEAST_LOAD, before_ns ? ((double)budget->processor_ns - before_ns) /
                                                   (double)(now_ns - budget->load_ns)
                                             : 0);
    budget->load_ns = now_ns;
}

static void update_sites(struct walk_budget *budget, double period_ns)
{
    float fading = (float)exp(-period_ns / MEMORY_NS);
    size_t count = 0;

    vector_for_each(index, &budget->listed) {
        struct site *site = &budget->sites[*index];

        site->allocated = site->allocated * fading + (float)site->in_period;
        site->kept *= fading;
        site->rate =
            (float)(MAX(site->allocated / MEMORY_NS, site->in_period / period_ns) * NS_PER_SECOND);
        site->in_period = 0;
        if (site->allocated > FORGOTTEN_BLOCKS) {
            budget->listed.items[count++] = *index;
        } else {
            *site = (struct site){0};
            budget->channel->memory->walk_budget.thinning[*index] = 0;
        }
    }
    budget->listed.count = count;
}

static bool keeps_its_blocks(const struct site *site)
{
    return site->kept * KEEPS_ONE_IN >= site->allocated;
}

/* How many of its blocks may be walked in a second. */
static double ration(const struct site *site, double usual)
{
    return MIN(site->rate, site->kept >= GROWING_BLOCKS ? GROWING_WEIGHT * usual : usual);
}

static double demand(const struct walk_budget *budget, double usual, bool has_reserve)
{
    double walks = 0;

    vector_for_each(index, &budget->listed)
        if (!has_reserve || !keeps_its_blocks(&budget->sites[*index]))
            walks += ration(&budget->sites[*index], usual);
    return walks;
}

/* Those that fit the share anyway are left alone. */
static void thin(struct walk_budget *budget, double walks_in_a_second, bool has_reserve)
{
    double usual = walks_in_a_second;

    for (unsigned i = 0;
         i < MOST_THINNING && demand(budget, usual, has_reserve) > walks_in_a_second; i++)
        usual /= 2;
    vector_for_each(index, &budget->listed) {
        const struct site *site = &budget->sites[*index];
        double excess =
            has_reserve && keeps_its_blocks(site) ? 1 : site->rate / ration(site, usual);

        budget->channel->memory->walk_budget.thinning[*index] =
            (uint8_t)MIN(ceil(log2(excess)), MOST_THINNING);
    }
}

void walk_budget_share_out(struct walk_budget *budget)
{
    struct heap_walk_budget *shared = &budget->channel->memory->walk_budget;
    uint64_t now_ns = clock_now_ns();
    double period_ns = (double)(now_ns - budget->shared_out_ns);

    if (period_ns < PERIOD_NS)
        return;

    uint64_t spent_ns = __atomic_load_n(&shared->spent_ns, __ATOMIC_RELAXED);
    uint64_t walks = __atomic_load_n(&shared->walks, __ATOMIC_RELAXED);
    double walk_ns = (double)MAX(spent_ns / MAX(walks, 1), HEAP_WALK_COST_NS);

    budget->shared_out_ns = now_ns;
    measure_load(budget, now_ns);

    double share = COST_SHARE * budget->load;

    budget->allowed_ns =
        MIN(budget->allowed_ns + (uint64_t)(share * period_ns), spent_ns + RESERVE_NS);
    __atomic_store_n(&shared->allowed_ns, budget->allowed_ns, __ATOMIC_RELAXED);
    update_sites(budget, period_ns);
    thin(budget, share * NS_PER_SECOND / walk_ns, budget->allowed_ns > spent_ns + RESERVE_NS / 2);
}

void walk_budget_close(struct walk_budget *budget)
{
    if (budget)
        vector_close(&budget->listed);
    free(budget);
}
