/* Any bytes as a code object's name or table of lines are read within bounds, in any version. */
#include <assert.h>
#include <string.h>

#include "languages/python/cpython/code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct {
        int32_t first_line;
        int16_t position;
        uint8_t minor;
        uint8_t width;
    } header;
    struct arena arena = {0};

    if (size < sizeof(header))
        return 0;
    memcpy(&header, data, sizeof(header));

    /* Not copied, so that the sanitizer sees where they end. */
    struct text rest = {(char *)data + sizeof(header), size - sizeof(header)};
    struct python_code code = {
        {rest, rest, rest}, {header.width % 8}, 9 + header.minor % 3, header.first_line};

    assert(python_code_line(&code, header.position) <= INT32_MAX);
    assert(strlen(python_code_string(&code, PYTHON_NAME, &arena)) <= 2 * size);
    arena_close(&arena);
    return 0;
}
