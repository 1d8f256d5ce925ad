/* Prints each way in which sonde's layout differs from the CPython headers that it is built with.
 */
#define Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <stddef.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "languages/python/cpython/layouts.h"

#ifndef Py_GIL_DISABLED
#define Py_GIL_DISABLED 0
#endif

#define EXPECT(ours, theirs)                \
    if ((size_t)(ours) != (size_t)(theirs)) \
    printf("%s is %zu, but %s is %zu\n", #ours, (size_t)(ours), #theirs, (size_t)(theirs))

#define STRING_STATE(member, value)                       \
    ({                                                    \
        PyASCIIObject string = {.state.member = (value)}; \
        unsigned state;                                   \
                                                          \
        memcpy(&state, &string.state, sizeof(state));     \
        state;                                            \
    })

static void describe_threads(struct python_layout *out)
{
#if PY_MINOR_VERSION >= 13
    EXPECT(PYTHON_DEBUG_OFFSETS_IS_FREE_THREADED,
           offsetof(_PyRuntimeState, debug_offsets.free_threaded));
    out->threads = (struct python_thread_layout){
        offsetof(_PyRuntimeState, debug_offsets.runtime_state.interpreters_head),
        offsetof(_PyRuntimeState, debug_offsets.interpreter_state.next),
        offsetof(_PyRuntimeState, debug_offsets.interpreter_state.threads_head),
        offsetof(_PyRuntimeState, debug_offsets.thread_state.next),
        offsetof(_PyRuntimeState, debug_offsets.thread_state.thread_id),
        offsetof(_PyRuntimeState, debug_offsets.thread_state.current_frame),
    };
#else
    out->threads = (struct python_thread_layout){
        .runtime_interpreters = offsetof(_PyRuntimeState, interpreters.head),
        .interpreter_next = offsetof(PyInterpreterState, next),
        .thread_next = offsetof(PyThreadState, next),
        .thread_id = offsetof(PyThreadState, thread_id),
    };
#if PY_MINOR_VERSION >= 11
    out->threads.interpreter_threads = offsetof(PyInterpreterState, threads.head);
    out->threads.thread_frame = offsetof(_PyCFrame, current_frame);
#else
    out->threads.interpreter_threads = offsetof(PyInterpreterState, tstate_head);
    out->threads.thread_frame = offsetof(PyThreadState, frame);
#endif
#if PY_MINOR_VERSION >= 10
    out->thread_cframe = offsetof(PyThreadState, cframe);
#endif
#endif
}

static void describe_frames(struct python_layout *out)
{
#if PY_MINOR_VERSION <= 10
    out->frame_previous = offsetof(PyFrameObject, f_back);
    out->frame_code = offsetof(PyFrameObject, f_code);
    out->frame_position = offsetof(PyFrameObject, f_lasti);
#else
    EXPECT(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    EXPECT(PYTHON_OWNED_BY_EVALUATOR, FRAME_OWNED_BY_FRAME_OBJECT + 1);
    out->frame_previous = offsetof(_PyInterpreterFrame, previous);
    out->frame_owner = offsetof(_PyInterpreterFrame, owner);
#if PY_MINOR_VERSION <= 12
    out->frame_code = offsetof(_PyInterpreterFrame, f_code);
    out->frame_position = offsetof(_PyInterpreterFrame, prev_instr);
#else
    out->frame_code = offsetof(_PyInterpreterFrame, f_executable);
    out->frame_position = offsetof(_PyInterpreterFrame, instr_ptr);
#endif
#endif
#if PY_MINOR_VERSION == 11
    out->frame_is_entry = offsetof(_PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 14 && Py_GIL_DISABLED
    EXPECT(sizeof(__u64), offsetof(_PyCodeArray, entries));
    out->frame_copy_index = offsetof(_PyInterpreterFrame, tlbc_index);
    out->code_copies = offsetof(PyCodeObject, co_tlbc);
#endif
}

static void describe_code(struct python_layout *out)
{
    EXPECT(PYTHON_INSTRUCTION_BYTES, sizeof(_Py_CODEUNIT));
    out->code_file = offsetof(PyCodeObject, co_filename);
    out->code_first_line = offsetof(PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
    out->code_lines = offsetof(PyCodeObject, co_lnotab);
#else
    out->code_lines = offsetof(PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 10
    out->code_size = sizeof(PyCodeObject);
    out->code_name = offsetof(PyCodeObject, co_name);
#else
    out->code_size = offsetof(PyCodeObject, co_code_adaptive);
    out->code_name = offsetof(PyCodeObject, co_qualname);
    out->code_first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
#endif
}

static void describe_objects(struct python_layout *out)
{
    out->object_size = sizeof(PyObject);
    out->string_kind_bit = __builtin_ctz(STRING_STATE(kind, 1));
    out->string_ascii_data = sizeof(PyASCIIObject);
    out->string_other_data = sizeof(PyCompactUnicodeObject);
    EXPECT(sizeof(PyObject) - sizeof(__u64), offsetof(PyObject, ob_type));
    EXPECT(sizeof(PyObject) + PYTHON_LENGTH, offsetof(PyVarObject, ob_size));
    EXPECT(sizeof(PyObject) + PYTHON_LENGTH, offsetof(PyASCIIObject, length));
    EXPECT(sizeof(PyObject) + PYTHON_BYTES_DATA, offsetof(PyBytesObject, ob_sval));
    EXPECT(sizeof(PyObject) + PYTHON_STRING_STATE, offsetof(PyASCIIObject, state));
    EXPECT(sizeof(PyObject) + PYTHON_TYPE_BASIC_SIZE, offsetof(PyTypeObject, tp_basicsize));
    EXPECT(PYTHON_STRING_KIND << out->string_kind_bit, STRING_STATE(kind, 7));
    EXPECT(PYTHON_STRING_IS_COMPACT << out->string_kind_bit, STRING_STATE(compact, 1));
    EXPECT(PYTHON_STRING_IS_ASCII << out->string_kind_bit, STRING_STATE(ascii, 1));
}

int main(void)
{
    struct python_layout wanted = {PY_MINOR_VERSION, Py_GIL_DISABLED};

    describe_threads(&wanted);
    describe_frames(&wanted);
    describe_code(&wanted);
    describe_objects(&wanted);
    for (size_t i = 0; i < sizeof(python_layouts) / sizeof(wanted); i++)
        if (memcmp(&python_layouts[i], &wanted, sizeof(wanted)) == 0)
            return 0;
    printf("no row has these:");
    for (size_t i = 0; i < sizeof(wanted) / sizeof(__u16); i++)
        printf(" %u", ((const __u16 *)&wanted)[i]);
    return 0;
}
