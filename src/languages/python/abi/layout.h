/* Where things are in one process's CPython. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

/* The offsets that lead from _PyRuntime to a thread's innermost frame. */
struct python_thread_layout {
    __u16 runtime_interpreters;
    __u16 interpreter_next;
    __u16 interpreter_threads;
    __u16 thread_next;
    __u16 thread_id;
    __u16 thread_frame; /* in 3.11 and 3.12, this is in the thread's cframe */
};

/* Offsets are 0 for members that the version lacks. */
struct python_layout {
    __u16 minor; /* 11 for 3.11 */
    __u16 is_free_threaded;
    struct python_thread_layout threads;
    __u16 thread_cframe; /* points into the machine frame of the innermost evaluator */

    __u16 frame_previous;
    __u16 frame_code;
    __u16 frame_position;
    __u16 frame_owner;
    __u16 frame_is_entry;
    __u16 frame_copy_index; /* which of the code's copies it runs */

    __u16 code_size; /* without instructions, which follow it from 3.11 */
    __u16 code_name;
    __u16 code_file;
    __u16 code_lines;
    __u16 code_first_line;
    __u16 code_first_traceable;
    __u16 code_copies; /* of the instructions, for threads to specialize apart */

    __u16 object_size; /* of a bare PyObject, which ends in its type */
    __u16 string_kind_bit;
    __u16 string_ascii_data;
    __u16 string_other_data;
};

/* What all versions agree on. Offsets are from the end of the bare PyObject. */
enum {
    PYTHON_LENGTH = 0, /* of bytes and of a string */
    PYTHON_BYTES_DATA = 16,
    PYTHON_STRING_STATE = 16,
    PYTHON_TYPE_BASIC_SIZE = 16,

    PYTHON_STRING_KIND = 7, /* these three are shifted by string_kind_bit */
    PYTHON_STRING_IS_COMPACT = 8,
    PYTHON_STRING_IS_ASCII = 16,

    PYTHON_OWNED_BY_GENERATOR = 1,
    PYTHON_OWNED_BY_EVALUATOR = 3, /* and above */
    PYTHON_REFERENCE_TAGS = 3,
    PYTHON_INSTRUCTION_BYTES = 2,
};

struct python_code_range {
    __u64 start;
    __u64 size;
};

/* The values of the map `python_processes`, by struct process_image. */
struct python_view {
    __u64 runtime;
    __u64 code_type;
    struct python_code_range evaluator[2]; /* _PyEval_EvalFrameDefault, and its cold part */
    struct python_layout layout;
};
