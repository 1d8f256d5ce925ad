/* The ring's ordering, on memory that stands in for the kernel's, and the JSON writer. */
#include "unit.h"

#include <linux/bpf.h>
#include <string.h>

#include "engine/ring.h"
#include "report/json.h"

enum {
    RING_BYTES = 4096,
    RECORD_BYTES = BPF_RINGBUF_HDR_SZ + sizeof(struct record_header),
};

struct fake {
    uint64_t consumer;
    uint64_t producer;
    uint64_t data[RING_BYTES / sizeof(uint64_t)];
    struct claim claim;
    struct control control;
    struct ring ring;
};

static void do_nothing(void *context)
{
    (void)context;
}

static int open_fake(void **state)
{
    struct fake *fake = *state = calloc(1, sizeof(*fake));

    fake->control = (struct control){
        .claims = &fake->claim, 1, .meanwhile = do_nothing, .catch_up = do_nothing};
    fake->ring = (struct ring){&fake->consumer, &fake->producer, (char *)fake->data, RING_BYTES};
    return 0;
}

static int close_fake(void **state)
{
    struct fake *fake = *state;

    fake->ring.consumer = NULL;
    fake->ring.producer = NULL;
    ring_close(&fake->ring);
    free(fake);
    return 0;
}

/* Returns the record's length word. */
static uint64_t *produce(struct fake *fake, uint64_t timestamp)
{
    uint64_t *words = fake->data + fake->producer / sizeof(uint64_t);

    words[0] = sizeof(struct record_header);
    words[1] = timestamp;
    fake->producer += RECORD_BYTES;
    return words;
}

static uint64_t take(struct fake *fake)
{
    const struct record_header *record = ring_take(&fake->ring);

    return record ? record->timestamp : 0;
}

static void records_wait_for_a_firing_under_way(void **state)
{
    struct fake *fake = *state;

    fake->claim.sequence = 1;
    produce(fake, 20);
    ring_collect(&fake->ring, &fake->control);
    assert_int_equal(take(fake), 0);

    produce(fake, 10);
    fake->claim.sequence = 2;
    ring_collect(&fake->ring, &fake->control);
    assert_int_equal(take(fake), 10);
    assert_int_equal(take(fake), 20);
    assert_int_equal(fake->consumer, 0);
    assert_int_equal(take(fake), 0);
    assert_int_equal(fake->consumer, fake->producer);
}

static void a_record_that_is_not_due_keeps_its_place(void **state)
{
    struct fake *fake = *state;

    produce(fake, 1);
    produce(fake, UINT64_MAX);
    produce(fake, 2);
    ring_collect(&fake->ring, &fake->control);
    assert_int_equal(take(fake), 1);
    assert_int_equal(take(fake), 2);
    assert_int_equal(take(fake), 0);
    assert_int_equal(fake->consumer, RECORD_BYTES);
}

static void an_unfinished_record_may_hide_an_older_one(void **state)
{
    struct fake *fake = *state;

    produce(fake, 20);

    uint64_t *unfinished = produce(fake, 30);

    *unfinished |= BPF_RINGBUF_BUSY_BIT;
    produce(fake, 10);
    ring_collect(&fake->ring, &fake->control);
    assert_int_equal(take(fake), 0);

    *unfinished = sizeof(struct record_header);
    ring_collect(&fake->ring, &fake->control);
    assert_int_equal(take(fake), 10);
}

static void json_is_valid_whatever_the_strings(void **state)
{
    struct text text = {0};
    struct json json = {&text, .for_html = true};

    (void)state;
    json_begin_object(&json, NULL);
    json_substring(&json, "\"", "\\\n\0\x1b\xff\xc2\x9b<é", 10);
    json_begin_array(&json, "list");
    json_text(&json, NULL, NULL);
    json_signed(&json, NULL, -1);
    json_end_array(&json);
    json_end_object(&json);
    json_bool(&json, NULL, true);
    assert_string_equal(text.bytes, "{\"\\\"\":\"\\\\\\n\\u0000\\u001b\\ufffd\\u009b\\u003cé\","
                                    "\"list\":[null,-1]}\ntrue\n");
    text_close(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(records_wait_for_a_firing_under_way, open_fake, close_fake),
        cmocka_unit_test_setup_teardown(a_record_that_is_not_due_keeps_its_place, open_fake,
                                        close_fake),
        cmocka_unit_test_setup_teardown(an_unfinished_record_may_hide_an_older_one, open_fake,
                                        close_fake),
        cmocka_unit_test(json_is_valid_whatever_the_strings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
