/* Each record follows a word that holds its size. */
#include "engine/backlog.h"

#include <stdint.h>
#include <string.h>

size_t backlog_size(const struct backlog *backlog)
{
    return backlog->bytes.length - backlog->start;
}

void backlog_push(struct backlog *backlog, const struct record_header *record, size_t size)
{
    uint64_t padded = ALIGN_UP(size, sizeof(padded));

    if (backlog->start > backlog_size(backlog)) {
        memmove(backlog->bytes.bytes, backlog->bytes.bytes + backlog->start, backlog_size(backlog));
        text_truncate(&backlog->bytes, backlog_size(backlog));
        backlog->start = 0;
    }
    text_append(&backlog->bytes, &padded, sizeof(padded));
    text_append(&backlog->bytes, record, size);
    text_repeat(&backlog->bytes, '\0', padded - size);
}

const struct record_header *backlog_peek(const struct backlog *backlog)
{
    if (backlog_size(backlog) == 0)
        return NULL;
    return (const void *)(backlog->bytes.bytes + backlog->start + sizeof(uint64_t));
}

const struct record_header *backlog_pop(struct backlog *backlog)
{
    const struct record_header *record = backlog_peek(backlog);

    if (record)
        backlog->start += sizeof(uint64_t) + ((const uint64_t *)record)[-1];
    return record;
}

void backlog_close(struct backlog *backlog)
{
    text_close(&backlog->bytes);
    backlog->start = 0;
}
