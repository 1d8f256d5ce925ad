/*
 * Reads the ring of records in time order.
 *
 * Records lie in the order in which they were written, which is not quite that of their
 * timestamps. One is handed out only when every firing that began before it has finished. Until
 * then it stays in the ring, so nothing is copied. libbpf's reader can't leave records there.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "engine/control.h"

struct ring_entry {
    uint64_t timestamp;
    uint64_t position;
    uint64_t oldest; /* the lowest position of this entry and all that follow */
};

/* A zeroed one is closed. */
struct ring {
    uint64_t *consumer;
    const uint64_t *producer;
    const char *data;
    size_t size;
    size_t mapped_size; /* from `producer` on */

    uint64_t scanned;
    VECTOR(struct ring_entry) entries; /* by timestamp */
    size_t next;
    uint64_t horizon_ns; /* no record up to this time is still to come */
    struct fence fence;
};

bool ring_open(struct ring *ring, int fd, size_t size, size_t largest_record, struct error *error);
void ring_close(struct ring *ring);

/* Gives back the records that were taken, and looks for more. It hardly waits. */
void ring_collect(struct ring *ring, const struct control *control);

/* The next record that is due, or NULL. One that is taken lasts until the next take or collect. */
const struct record_header *ring_peek(const struct ring *ring);
const struct record_header *ring_take(struct ring *ring);
size_t ring_record_size(const struct record_header *record);

size_t ring_bytes_waiting(const struct ring *ring);
