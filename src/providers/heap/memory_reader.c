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
    SIDE_WINDOW_COUNT = 256, /* for single words, which must not evict what a visitor is reading */
    STRETCH_PAGES = 512,
    STRETCH_BYTES = STRETCH_PAGES * HEAP_PAGE_BYTES,
};

struct memory_window {
    uint64_t end; /* 0 until it is filled */
    uint64_t words[WINDOW_BYTES / sizeof(uint64_t)];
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
    reader->windows =
        memory_alloc((WINDOW_COUNT + SIDE_WINDOW_COUNT) * sizeof(struct memory_window));
    reader->memory_fd = open_in(process, "mem");
    return reader->memory_fd >= 0 ||
           error_set_errno(error, "can't open the memory of process %d", process->pid);
}

static const struct memory_window *fill(struct memory_reader *reader, struct memory_window *window,
                                        uint64_t address)
{
    uint64_t start = address - address % WINDOW_BYTES;

    if (window->end == start + WINDOW_BYTES)
        return window;
    window->end = start + WINDOW_BYTES;
    for (size_t done = 0; done < WINDOW_BYTES;) {
        char *rest = (char *)window->words + done;
        ssize_t count = pread(reader->memory_fd, rest, WINDOW_BYTES - done, start + done);

        if (count <= 0) {
            count = HEAP_PAGE_BYTES - done % HEAP_PAGE_BYTES;
            memset(rest, 0, count);
        }
        done += count;
    }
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

        const struct memory_window *window =
            fill(reader, &reader->windows[at / WINDOW_BYTES % WINDOW_COUNT], at);
        uint64_t stop = MIN(end, window->end);

        reader->visited_address = at;
        visit(context, &window->words[at % WINDOW_BYTES / sizeof(uint64_t)],
              (stop - at) / sizeof(uint64_t));
        at = stop;
    }
}

static const struct memory_window *window_at(struct memory_reader *reader, uint64_t address)
{
    size_t page = address / WINDOW_BYTES;
    struct memory_window *window = &reader->windows[page % WINDOW_COUNT];

    if (window->end != (page + 1) * WINDOW_BYTES)
        window = &reader->windows[WINDOW_COUNT + page % SIDE_WINDOW_COUNT];
    return fill(reader, window, address);
}

uint64_t memory_reader_word(struct memory_reader *reader, uint64_t address)
{
    return window_at(reader, address)->words[address % WINDOW_BYTES / sizeof(uint64_t)];
}

void memory_reader_read(struct memory_reader *reader, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % WINDOW_BYTES;
        size_t piece = MIN(size - done, WINDOW_BYTES - offset);

        memcpy((char *)out + done, (const char *)window_at(reader, address + done)->words + offset,
               piece);
        done += piece;
    }
}

void memory_reader_close(struct memory_reader *reader)
{
    file_close(&reader->memory_fd);
    file_close(&reader->pagemap_fd);
    free(reader->windows);
}
