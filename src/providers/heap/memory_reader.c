/* A cache of windows on /proc/PID/mem. */
#include "providers/heap/memory_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "abi/heap/event.h"
#include "base/file.h"
#include "base/memory.h"

#define PAGE_IS_IN_USE (UINT64_C(3) << 62) /* present or swapped, in pagemap */

enum {
    WINDOW_BYTES = 4 * HEAP_PAGE_BYTES,
    WINDOW_COUNT = 2048,
    LINE_BYTES = 512,
    LINE_COUNT = 16384,
    STRETCH_PAGES = 512,
    STRETCH_BYTES = STRETCH_PAGES * HEAP_PAGE_BYTES,
};

struct memory_window {
    uint64_t end; /* 0 until it is filled */
    uint64_t words[WINDOW_BYTES / sizeof(uint64_t)];
};

/* For small reads, which must not evict what a visitor is reading. */
struct memory_lines {
    uint64_t ends[LINE_COUNT];
    char bytes[LINE_COUNT * LINE_BYTES];
};

static int open_in(const struct process *process, const char *name)
{
    char path[64];

    snprintf(path, sizeof(path), "%s/%s", process->memory_directory, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool memory_reader_open(struct memory_reader *reader, const struct process *process,
                        struct error *error)
{
    reader->pagemap_fd = open_in(process, "pagemap");
    reader->windows = memory_alloc(WINDOW_COUNT * sizeof(*reader->windows));
    reader->lines = memory_alloc(sizeof(*reader->lines));
    reader->memory_fd = open_in(process, "mem");
    return reader->memory_fd >= 0 ||
           error_set_errno(error, "can't open the memory of process %d", process->pid);
}

static void read_or_zero(struct memory_reader *reader, uint64_t start, char *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(reader->memory_fd, out + done, size - done, start + done);

        if (count <= 0) {
            count = MIN(size - done, HEAP_PAGE_BYTES - (start + done) % HEAP_PAGE_BYTES);
            memset(out + done, 0, count);
        }
        done += count;
    }
}

static const struct memory_window *fill(struct memory_reader *reader, uint64_t address)
{
    uint64_t start = address - address % WINDOW_BYTES;
    struct memory_window **slot = &reader->windows[address / WINDOW_BYTES % WINDOW_COUNT];
    struct memory_window *window = *slot = *slot ?: memory_alloc(sizeof(*window));

    if (window->end != start + WINDOW_BYTES)
        read_or_zero(reader, start, (char *)window->words, WINDOW_BYTES);
    window->end = start + WINDOW_BYTES;
    return window;
}

/* Runtimes reserve terabytes that they never touch. */
static bool is_untouched_stretch(const struct memory_reader *reader, uint64_t start)
{
    uint64_t pages[STRETCH_PAGES];

    if (pread(reader->pagemap_fd, pages, sizeof(pages), start / HEAP_PAGE_BYTES * sizeof(*pages)) !=
        sizeof(pages))
        return false;
    for (size_t i = 0; i < STRETCH_PAGES; i++)
        if (pages[i] & PAGE_IS_IN_USE)
            return false;
    return true;
}

void memory_reader_visit(struct memory_reader *reader, uint64_t start, uint64_t end,
                         memory_visitor *visit, void *context)
{
    end -= end % sizeof(uint64_t);
    for (uint64_t at = ALIGN_UP(start, sizeof(uint64_t)); at < end;) {
        if (at % STRETCH_BYTES == 0 && end - at >= STRETCH_BYTES &&
            is_untouched_stretch(reader, at)) {
            at += STRETCH_BYTES;
            continue;
        }

        const struct memory_window *window = fill(reader, at);
        uint64_t stop = MIN(end, window->end);

        reader->visited_address = at;
        visit(context, &window->words[at % WINDOW_BYTES / sizeof(uint64_t)],
              (stop - at) / sizeof(uint64_t));
        at = stop;
    }
}

/* A heap in random order needs a line at a time; one that is read in order, the window's rest. */
static const char *bytes_at(struct memory_reader *reader, uint64_t address)
{
    const struct memory_window *window = reader->windows[address / WINDOW_BYTES % WINDOW_COUNT];
    struct memory_lines *lines = reader->lines;
    uint64_t start = address - address % LINE_BYTES;
    size_t line = address / LINE_BYTES % LINE_COUNT;

    if (window && window->end == address - address % WINDOW_BYTES + WINDOW_BYTES && window->end)
        return (const char *)window->words + address % WINDOW_BYTES;
    if (lines->ends[line] != start + LINE_BYTES) {
        bool is_in_order = lines->ends[(line - 1) % LINE_COUNT] == start &&
                           lines->ends[(line - 2) % LINE_COUNT] == start - LINE_BYTES;
        size_t size = is_in_order ? WINDOW_BYTES - start % WINDOW_BYTES : LINE_BYTES;

        read_or_zero(reader, start, lines->bytes + line * LINE_BYTES, size);
        for (size_t i = 0; i < size / LINE_BYTES; i++)
            lines->ends[line + i] = start + (i + 1) * LINE_BYTES;
    }
    return lines->bytes + line * LINE_BYTES + address % LINE_BYTES;
}

uint64_t memory_reader_word(struct memory_reader *reader, uint64_t address)
{
    uint64_t word;

    memcpy(&word, bytes_at(reader, address - address % sizeof(word)), sizeof(word));
    return word;
}

void memory_reader_read(struct memory_reader *reader, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t piece = MIN(size - done, LINE_BYTES - (address + done) % LINE_BYTES);

        memcpy((char *)out + done, bytes_at(reader, address + done), piece);
        done += piece;
    }
}

void memory_reader_close(struct memory_reader *reader)
{
    file_close(&reader->memory_fd);
    file_close(&reader->pagemap_fd);
    for (size_t i = 0; reader->windows && i < WINDOW_COUNT; i++)
        free(reader->windows[i]);
    free((void *)reader->windows);
    free(reader->lines);
}
