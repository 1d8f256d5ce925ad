/* Reads a stopped process's memory in many small pieces at the cost of a few large ones. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "process/process.h"

struct memory_reader {
    int memory_fd;
    int pagemap_fd;
    struct memory_window **windows; /* each is made when it is first needed */
    struct memory_lines *lines;
    uint64_t visited_address; /* of the first word that a visitor is being shown */
};

typedef void memory_visitor(void *context, const uint64_t *words, size_t count);

bool memory_reader_open(struct memory_reader *reader, const struct process *process,
                        struct error *error);

/* Shows the aligned words in the range, but for those that can't be read or were never touched. */
void memory_reader_visit(struct memory_reader *reader, uint64_t start, uint64_t end,
                         memory_visitor *visit, void *context);

/* An aligned word, or 0 if it can't be read. A visitor may call it. */
uint64_t memory_reader_word(struct memory_reader *reader, uint64_t address);

/* Any bytes, with zeros for those that can't be read. A visitor may call it too. */
void memory_reader_read(struct memory_reader *reader, uint64_t address, void *out, size_t size);

void memory_reader_close(struct memory_reader *reader);
