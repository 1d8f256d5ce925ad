/* The live heap against a plain model, its ring, and the verdicts. */
#include "unit.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "heap/report/trend.h"
#include "providers/heap/blocks/coalescer.h"

enum {
    ANY_STACK = 7,
    PLACES = 3000,
    STEPS = 60000,
    RING_SLOTS = 1 << HEAP_MIN_RING_BITS,
    WRITERS = 3,
};

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

/* The size serves as the time too. */
static void apply(struct live_heap *live_heap, enum heap_event_kind kind, uint64_t address,
                  uint64_t size)
{
    live_heap_apply(live_heap, &(struct live_heap_event){kind, ANY_STACK, address, size}, size);
}

static uint64_t outstanding(const struct live_heap *live_heap)
{
    struct snapshot snapshot = {0};
    double bytes = 0;

    for (size_t part = 0; part < LIVE_HEAP_PARTS; part++)
        live_heap_count(live_heap, part, &(struct live_heap_owner){0}, &snapshot);
    vector_for_each(row, &snapshot.rows)
        bytes += (*row)->bytes_of_any_age;
    snapshot_close(&snapshot);
    return (uint64_t)bytes;
}

static void blocks_agree_with_an_array(void **state)
{
    static uint64_t sizes[PLACES];
    struct live_heap live_heap = {0};
    uint64_t random = 1;
    uint64_t total = 0;

    (void)state;
    for (size_t step = 0; step < STEPS; step++) {
        size_t place = next_random(&random) % PLACES;
        uint64_t address = 16 * (place + 1);
        uint64_t choice = next_random(&random) % 4;

        if (choice == 0) {
            apply(&live_heap, EVENT_RESIZE, address, 0);
            apply(&live_heap, EVENT_RESIZE_FAILED, address, 0);
            continue;
        }
        total -= sizes[place];
        sizes[place] = choice == 1 ? 0 : step + 1;
        total += sizes[place];
        apply(&live_heap, choice == 1 ? EVENT_RELEASE : EVENT_ALLOCATE, address, sizes[place]);
    }
    assert_int_equal(outstanding(&live_heap), total);
    live_heap_close(&live_heap);
}

static void mappings_agree_with_an_array_of_pages(void **state)
{
    static bool is_mapped[PLACES + 40];
    struct live_heap live_heap = {0};
    uint64_t random = 2;
    uint64_t pages = 0;

    (void)state;
    for (size_t step = 0; step < STEPS; step++) {
        size_t first = 1 + next_random(&random) % PLACES;
        size_t count = 1 + next_random(&random) % 30;
        bool maps = next_random(&random) % 2;

        for (size_t page = first; page < first + count; page++) {
            pages += maps - is_mapped[page];
            is_mapped[page] = maps;
        }
        apply(&live_heap, maps ? EVENT_MAP : EVENT_UNMAP, first * HEAP_PAGE_BYTES, count);
    }
    assert_int_equal(outstanding(&live_heap), pages * HEAP_PAGE_BYTES);
    live_heap_close(&live_heap);
}

static void assert_within(const struct live_heap *some, const struct live_heap *all)
{
    for (size_t i = 0; i < BLOCKS_SHARDS; i++) {
        block_shard_for_each(block, &some->blocks.shards[i])
        {
            const struct block *same = blocks_find(&all->blocks, block->address, block->kind);

            assert_non_null(same);
            assert_int_equal(same->size, block->size);
            assert_int_equal(same->allocated_tick, block->allocated_tick);
        }
    }
}

/* Processes share addresses, which crowd the coalescer's slots. One has pools, and one a peak. */
static void coalescing_changes_no_result(void **state)
{
    static const enum heap_event_kind kinds[] = {
        EVENT_ALLOCATE, EVENT_ALLOCATE,      EVENT_RELEASE,      EVENT_RELEASE,
        EVENT_RESIZE,   EVENT_POOL_ALLOCATE, EVENT_POOL_RELEASE,
    };
    static struct coalescer coalescer;
    static struct live_heap direct[4], coalesced[4];
    const size_t with_pools = 2, with_peak = 3;
    uint64_t random = 3;

    (void)state;
    direct[with_peak].keeps_peak = coalesced[with_peak].keeps_peak = true;
    for (size_t step = 1; step <= STEPS; step++) {
        size_t process = step / 100 % COUNT_OF(direct);
        uint64_t address = 8 * (1 + next_random(&random) % 100);
        size_t choice = next_random(&random) % (COUNT_OF(kinds) - (process == with_pools ? 0 : 2));
        bool fails = kinds[choice] == EVENT_RESIZE && next_random(&random) % 2;

        apply(&direct[process], kinds[choice], address, step);
        coalescer.tick = step;
        coalescer_add(&coalescer, &coalesced[process],
                      heap_slot_of(0, kinds[choice], address, ANY_STACK, step));
        if (fails) {
            apply(&direct[process], EVENT_RESIZE_FAILED, address, 0);
            coalescer_add(&coalescer, &coalesced[process],
                          heap_slot_of(0, EVENT_RESIZE_FAILED, address, 0, 0));
        }
        if (step % 250 != 0)
            continue;
        coalescer_flush(&coalescer);
        for (size_t i = 0; i < COUNT_OF(direct); i++) {
            assert_within(&direct[i], &coalesced[i]);
            assert_within(&coalesced[i], &direct[i]);
        }
    }
    assert_true(direct[with_peak].peak.highest_bytes > 0);
    assert_int_equal(coalesced[with_peak].peak.highest_bytes, direct[with_peak].peak.highest_bytes);
    for (size_t i = 0; i < COUNT_OF(direct); i++) {
        assert_false(live_heap_is_empty(&direct[i]));
        live_heap_close(&direct[i]);
        live_heap_close(&coalesced[i]);
    }
}

struct test_ring {
    struct liveness liveness;
    struct heap_ring_ends ends;
    union heap_slot slots[RING_SLOTS];
    uint32_t writers;
};

static struct heap_ring view_of(struct test_ring *ring)
{
    return (struct heap_ring){&ring->liveness, &ring->ends, ring->slots, HEAP_MIN_RING_BITS};
}

static bool put_number(struct test_ring *ring, uint32_t writer, uint64_t number)
{
    return heap_ring_put(view_of(ring), heap_slot_of(writer, EVENT_ALLOCATE, 0, 0, number));
}

/* The reader is preempted between ending a lap and publishing its tail, or it isn't. */
static void a_ring_holds_as_much_after_a_short_lap(void **state)
{
    struct test_ring ring = {.liveness.word = 1};
    uint64_t random = 4, tail = 0, sent = 0, taken = 0, short_laps = 0, fillings = 0;
    union heap_slot slot;

    (void)state;
    for (size_t step = 0; step < PLACES; step++) {
        size_t burst = next_random(&random) % (next_random(&random) % 8 ? 20 : 2 * RING_SLOTS);

        for (; burst > 0; burst--) {
            bool has_room = sent - taken < RING_SLOTS;

            assert_int_equal(put_number(&ring, 0, sent), has_room);
            sent += has_room;
            fillings += !has_room;
        }
        for (size_t left = next_random(&random) % RING_SLOTS; left > 0 && taken < sent; left--) {
            assert_true(heap_ring_take(view_of(&ring), &tail, &slot));
            assert_int_equal(slot.detail, taken++);
        }
        ring.ends.tail = tail;
        if (tail % RING_SLOTS == 0 || next_random(&random) % 2)
            continue;
        heap_ring_end_lap(view_of(&ring), &tail);
        assert_int_equal(tail % RING_SLOTS == 0, taken == sent);
        short_laps += taken == sent;
        if (next_random(&random) % 2)
            ring.ends.tail = tail;
    }
    assert_true(short_laps > 0 && fillings > 0);
}

static void *write_numbers(void *argument)
{
    struct test_ring *ring = argument;
    uint32_t writer = __atomic_fetch_add(&ring->writers, 1, __ATOMIC_RELAXED);

    for (uint64_t number = 0; number < STEPS; number++)
        while (!put_number(ring, writer, number))
            clock_sleep_ns(NS_PER_US);
    return NULL;
}

static void short_laps_keep_each_writers_order(void **state)
{
    struct test_ring ring = {.liveness.word = 1};
    pthread_t writers[WRITERS];
    uint64_t taken[WRITERS] = {0};
    uint64_t tail = 0;

    (void)state;
    for (size_t i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&writers[i], NULL, write_numbers, &ring), 0);
    for (size_t left = (size_t)WRITERS * STEPS; left > 0;) {
        union heap_slot slot;

        if (heap_ring_take(view_of(&ring), &tail, &slot)) {
            assert_int_equal(slot.detail, taken[heap_slot_tag(&slot)]++);
            left--;
        } else if (tail % RING_SLOTS) {
            heap_ring_end_lap(view_of(&ring), &tail);
        } else {
            clock_sleep_ns(NS_PER_US);
        }
        __atomic_store_n(&ring.ends.tail, tail, __ATOMIC_RELEASE);
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
}

/* A digit for each second. */
static struct trend trend_of(const char *digits)
{
    uint64_t times_ns[TREND_SAMPLES];
    double bytes[TREND_SAMPLES];

    for (size_t i = 0; digits[i]; i++) {
        times_ns[i] = i * NS_PER_SECOND;
        bytes[i] = digits[i] - '0';
    }
    return trend_judge(times_ns, bytes, strlen(digits));
}

static void only_a_rising_floor_is_growing(void **state)
{
    (void)state;
    assert_int_equal(trend_of("0123").verdict, VERDICT_UNKNOWN);
    assert_int_equal(trend_of("0123456789").verdict, VERDICT_GROWING);
    assert_float_equal(trend_of("0123456789").bytes_per_second, 1, 1e-6);
    assert_int_equal(trend_of("021324354657687989").verdict, VERDICT_GROWING);
    assert_int_equal(trend_of("000000000000123456").verdict, VERDICT_GROWING);
    assert_int_equal(trend_of("011111111111223344556").verdict, VERDICT_GROWING);
    assert_int_equal(trend_of("036999999999").verdict, VERDICT_STEADY);
    assert_int_equal(trend_of("011111999999").verdict, VERDICT_STEADY);
    assert_int_equal(trend_of("014714714714714").verdict, VERDICT_STEADY);
    assert_int_equal(trend_of("012345678911").verdict, VERDICT_STEADY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_agree_with_an_array),
        cmocka_unit_test(mappings_agree_with_an_array_of_pages),
        cmocka_unit_test(coalescing_changes_no_result),
        cmocka_unit_test(a_ring_holds_as_much_after_a_short_lap),
        cmocka_unit_test(short_laps_keep_each_writers_order),
        cmocka_unit_test(only_a_rising_floor_is_growing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
