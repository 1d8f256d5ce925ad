/* Any bytes as a process's memory with a journal at its start: undoing stays inside that memory. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "inject/patches.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct process process = {0};
    struct stopped stopped = {&process, .memory_fd = memfd_create("memory", 0)};
    struct hops hops = {0};
    struct error error;

    if (file_write_all(stopped.memory_fd, data, size)) {
        patches_undo_listed(&stopped, 0, &hops, &error);

        off_t end = lseek(stopped.memory_fd, 0, SEEK_END);

        assert(end == (off_t)size);
    }
    vector_close(&hops);
    file_close(&stopped.memory_fd);
    return 0;
}
