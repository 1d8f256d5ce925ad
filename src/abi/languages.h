/*
 * One row for each folder of src/languages, which defines NAME_language (languages/language.h) and
 * NAME_stack_step (stacks/walk.h). A frame, or a name as typed, is offered to them in this order.
 */
#pragma once

// clang-format off
#define FOR_EACH_LANGUAGE(row) \
    row(php, PHP)              \
    row(java, JAVA)            \
    row(python, PYTHON)
// clang-format on
