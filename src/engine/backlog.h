/* Copies of records, oldest first, that are to be consumed later or not at all. */
#pragma once

#include <stddef.h>

#include "abi/programs.h"
#include "base/text.h"

/* A zeroed one is empty. */
struct backlog {
    struct text bytes;
    size_t start;
};

void backlog_push(struct backlog *backlog, const struct record_header *record, size_t size);

/* NULL if it is empty. The record lasts until the next push. */
const struct record_header *backlog_peek(const struct backlog *backlog);
const struct record_header *backlog_pop(struct backlog *backlog);

size_t backlog_size(const struct backlog *backlog);
void backlog_close(struct backlog *backlog);
