/* Takes records from the ring, and prints them or hands them to a command. */
#pragma once

#include "base/error.h"
#include "codegen/layout.h"
#include "engine/backlog.h"
#include "report/printer.h"

struct session;

struct speculation {
    uint32_t handle; /* of the use that `records` belong to */
    uint32_t settled_handle;
    struct backlog records;
};

struct values {
    VECTOR_OF(struct value);
};

struct consumer {
    struct printer printer;
    struct table literals;
    struct values values; /* of the record in hand */
    struct text words;    /* what it would print, for JSON */
    VECTOR(struct speculation) speculations;
    struct backlog held; /* until the end, by the policies fill and ring */
    uint64_t late_count; /* of the records that fill had no room for */

    bool has_heading;
    unsigned flow_depth;
    struct record_header previous;
    uint64_t record_count;
    uint64_t last_record_ns;
    bool has_heard_process; /* a probe that belongs to one has made a record */
};

void consumer_open(struct session *session);
void consumer_start(struct session *session);
void consumer_close(struct consumer *consumer);

/* Consumes what is due, unless the output is backed up. */
bool consumer_consume(struct session *session, struct error *error);

/* Once probes have stopped firing. */
bool consumer_consume_all(struct session *session, struct error *error);

/* Consumes what the buffer policy has held back. */
bool consumer_finish(struct session *session, struct error *error);
