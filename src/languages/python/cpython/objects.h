/*
 * Reads CPython's threads, frames and code objects, in the same way for BPF code and for the host.
 * Before including this, define how the process's memory is read:
 *
 *     static inline bool python_read(const void *process, void *to, __u32 size, __u64 address);
 */
#pragma once

#include <stdbool.h>

#include "languages/python/abi/layout.h"
#include "languages/python/abi/stack.h"

#define PYTHON_INLINE static inline __attribute__((always_inline))

enum {
    PYTHON_OBJECT_WORDS = 32,
};

/* It holds all that is read, since BPF code has no room for that on its stack. */
struct python_reader {
    struct python_view view;
    const void *process;
    __u64 word;
    __u64 object[PYTHON_OBJECT_WORDS];

    /* Of the frame that was read last. */
    __u64 previous;
    __u64 code;
    __s64 position;  /* negative before its first instruction */
    __u64 ends_call; /* it is the outermost one that a call of the evaluator runs */

    /* Of the code that was read last. */
    __u64 parts[PYTHON_PARTS];
    __s64 first_line;
};

enum python_frame_kind {
    PYTHON_FRAME_SHOWN,
    PYTHON_FRAME_HIDDEN, /* tracebacks leave it out too */
    PYTHON_FRAME_UNREADABLE,
};

/* 0 if it can't be read. */
PYTHON_INLINE __u64 python_word(struct python_reader *reader, __u64 address)
{
    return python_read(reader->process, &reader->word, sizeof(__u64), address) ? reader->word : 0;
}

/* Copies an object up to the word that holds its member at `last`. */
PYTHON_INLINE bool python_copy(struct python_reader *reader, __u64 address, __u64 last)
{
    __u32 words = last / sizeof(__u64) % PYTHON_OBJECT_WORDS + 1;

    return python_read(reader->process, reader->object, words * sizeof(__u64), address);
}

/* Cast it to the member's type. */
PYTHON_INLINE __u64 python_member(const struct python_reader *reader, __u64 offset)
{
    return reader->object[offset / sizeof(__u64) % PYTHON_OBJECT_WORDS] >>
           offset % sizeof(__u64) * 8;
}

PYTHON_INLINE bool python_is_in_evaluator(const struct python_view *view, __u64 pc)
{
    return pc - view->evaluator[0].start < view->evaluator[0].size ||
           pc - view->evaluator[1].start < view->evaluator[1].size;
}

PYTHON_INLINE __u64 python_innermost_frame(struct python_reader *reader, __u64 thread)
{
    const struct python_layout *layout = &reader->view.layout;

    if (layout->minor == 11 || layout->minor == 12)
        thread = python_word(reader, thread + layout->thread_cframe);
    return python_word(reader, thread + layout->threads.thread_frame);
}

PYTHON_INLINE bool python_read_code(struct python_reader *reader, __u64 code)
{
    const struct python_layout *layout = &reader->view.layout;

    if (!python_copy(reader, code, layout->code_size - 1) ||
        python_member(reader, layout->object_size - sizeof(__u64)) != reader->view.code_type)
        return false;
    reader->parts[PYTHON_NAME] = python_member(reader, layout->code_name);
    reader->parts[PYTHON_FILE] = python_member(reader, layout->code_file);
    reader->parts[PYTHON_LINES] = python_member(reader, layout->code_lines);
    reader->first_line = (__s32)python_member(reader, layout->code_first_line);
    return true;
}

/* Up to 3.10, a frame is an object with a call of the evaluator to itself. */
PYTHON_INLINE enum python_frame_kind python_read_frame_object(struct python_reader *reader)
{
    const struct python_layout *layout = &reader->view.layout;

    reader->position = (__s32)python_member(reader, layout->frame_position);
    if (layout->minor == 10)
        reader->position *= PYTHON_INSTRUCTION_BYTES;
    reader->ends_call = true;
    return python_read_code(reader, reader->code) ? PYTHON_FRAME_SHOWN : PYTHON_FRAME_UNREADABLE;
}

PYTHON_INLINE enum python_frame_kind python_read_interpreter_frame(struct python_reader *reader)
{
    const struct python_layout *layout = &reader->view.layout;
    __u8 owner = python_member(reader, layout->frame_owner);
    __u32 copy = layout->frame_copy_index ? python_member(reader, layout->frame_copy_index) : 0;

    reader->position = (__s64)python_member(reader, layout->frame_position);
    reader->ends_call = layout->frame_is_entry ? (__u8)python_member(reader, layout->frame_is_entry)
                                               : owner >= PYTHON_OWNED_BY_EVALUATOR;
    if (owner >= PYTHON_OWNED_BY_EVALUATOR)
        return PYTHON_FRAME_HIDDEN;
    if (!python_read_code(reader, reader->code))
        return PYTHON_FRAME_UNREADABLE;

    __u64 start = reader->code + layout->code_size;

    if (copy != 0) /* they are listed after their count */
        start = python_word(reader, python_member(reader, layout->code_copies) +
                                        (copy + 1ULL) * sizeof(__u64));
    reader->position = (__s64)((__u64)reader->position - start);

    __s64 first_traceable = (__s32)python_member(reader, layout->code_first_traceable);

    return owner == PYTHON_OWNED_BY_GENERATOR ||
                   reader->position >= first_traceable * PYTHON_INSTRUCTION_BYTES
               ? PYTHON_FRAME_SHOWN
               : PYTHON_FRAME_HIDDEN;
}

/* Also reads its code. */
PYTHON_INLINE enum python_frame_kind python_read_frame(struct python_reader *reader, __u64 frame)
{
    const struct python_layout *layout = &reader->view.layout;

    reader->previous = reader->ends_call = 0;
    if (!python_copy(reader, frame,
                     layout->frame_owner ? layout->frame_owner : layout->frame_position))
        return PYTHON_FRAME_UNREADABLE;
    reader->previous = python_member(reader, layout->frame_previous);
    reader->code = python_member(reader, layout->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;
    return layout->frame_owner ? python_read_interpreter_frame(reader)
                               : python_read_frame_object(reader);
}

/* `object` is one of reader->parts. An instance of a subclass of str comes out empty. */
PYTHON_INLINE bool python_find_contents(struct python_reader *reader, enum python_part part,
                                        __u64 object, struct python_contents *out)
{
    const struct python_layout *layout = &reader->view.layout;
    __u64 body = layout->object_size;

    if (!python_copy(reader, object, body + PYTHON_STRING_STATE))
        return false;

    __u64 size = python_member(reader, body + PYTHON_LENGTH);
    __u64 state = python_member(reader, body + PYTHON_STRING_STATE) >> layout->string_kind_bit;
    __u64 limit = PYTHON_MAX_LINES_BYTES;

    out->address = object + body + PYTHON_BYTES_DATA;
    out->width = 1;
    if (part != PYTHON_LINES) {
        out->address = object + (state & PYTHON_STRING_IS_ASCII ? layout->string_ascii_data
                                                                : layout->string_other_data);
        out->width = state & PYTHON_STRING_KIND;
        limit = state & PYTHON_STRING_IS_COMPACT ? PYTHON_MAX_STRING_BYTES : 0;
    }
    size *= out->width;
    out->size = size < limit ? size : limit;
    return true;
}
