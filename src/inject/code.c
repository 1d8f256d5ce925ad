/* See code.h. */
#include "inject/code.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "inject/mapping.h"

#define CODE_REACH (UINT64_C(1) << 30)

static bool holds(const struct stopped *stopped, const struct code *code)
{
    char *bytes = memory_alloc(code->bytes.length + 1);
    struct error ignored;
    bool is_same = stopped_read(stopped, code->address, bytes, code->bytes.length, &ignored) &&
                   memcmp(bytes, text_string(&code->bytes), code->bytes.length) == 0;

    free(bytes);
    return is_same;
}

static bool map_code(struct stopped *stopped, const struct code *code, size_t size,
                     struct error *error)
{
    struct mapping_part part = {code->address, size, .protection = PROT_READ | PROT_EXEC};
    int fd = mapping_create_file(CODE_MAPPING_NAME, size, error);
    bool ok = fd >= 0 &&
              (file_write_all(fd, code->bytes.bytes, code->bytes.length) ||
               error_set_errno(error, "can't write the agent's stubs")) &&
              mapping_add(stopped, fd, &part, 1, error);

    file_close(&fd);
    return ok;
}

bool code_install(struct stopped *stopped, uint64_t near, size_t size,
                  bool (*write)(void *context, struct code *), void *context, struct error *error)
{
    struct found_mappings earlier = {0};
    struct code code = {0};
    bool is_there = false;

    size = ALIGN_UP(size, (size_t)getpagesize());
    mapping_find(stopped->process, CODE_MAPPING_NAME, &earlier, error);
    for (size_t i = 0; !is_there && i < earlier.count; i++) {
        code.address = earlier.items[i].address;
        text_truncate(&code.bytes, 0);
        is_there = earlier.items[i].size == size &&
                   code.address - near + CODE_REACH < 2 * CODE_REACH && write(context, &code) &&
                   holds(stopped, &code);
    }
    text_truncate(&code.bytes, 0);

    bool ok = is_there ||
              (mapping_reserve(stopped, size, near, &code.address, error) &&
               (write(context, &code) || error_set(error, "an allocator's code can't be moved")) &&
               map_code(stopped, &code, size, error));

    vector_close(&earlier);
    text_close(&code.bytes);
    return ok;
}
