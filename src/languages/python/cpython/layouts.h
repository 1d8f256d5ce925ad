/* One row for each kind of CPython that sonde reads. A test holds each to CPython's own headers. */
#pragma once

#include <stdbool.h>

#include "languages/python/abi/layout.h"

enum {
    /*
     * From this version, _PyRuntime starts with a table of offsets. Its own layout changes between
     * patch releases, but not the table's, so a row's `threads` say where in the table to look.
     */
    PYTHON_FIRST_WITH_DEBUG_OFFSETS = 13,
    PYTHON_DEBUG_OFFSETS_IS_FREE_THREADED = 16,
};

// clang-format off
static const struct python_layout python_layouts[] = {
    /* The version and its threads; then, below those, its frames, its code and its strings. */
    {9, false, {32, 0, 8, 8, 176, 24}, 0,
        24, 32, 104,  0,  0,  0,    176, 112, 104, 120, 40,   0,   0,    16, 2, 48, 72},
    {10, false, {32, 0, 8, 8, 176, 24}, 48,
        24, 32,  96,  0,  0,  0,    176, 112, 104, 120, 40,   0,   0,    16, 2, 48, 72},
    {11, false, {40, 0, 16, 8, 152, 8}, 56,
        48, 32,  56, 69, 68,  0,    184, 128, 112, 136, 72, 168,   0,    16, 2, 48, 72},
    {12, false, {40, 0, 72, 8, 136, 0}, 56,
         8,  0,  56, 70,  0,  0,    192, 128, 112, 136, 68, 176,   0,    16, 2, 40, 56},
    {13, false, {40, 64, 72, 168, 192, 184}, 0,
         8,  0,  56, 70,  0,  0,    200, 128, 112, 136, 68, 184,   0,    16, 2, 40, 56},
    {13, true, {40, 64, 72, 168, 192, 184}, 0,
         8,  0,  56, 70,  0,  0,    216, 144, 128, 152, 84, 200,   0,    32, 2, 56, 72},
    {14, false, {40, 64, 72, 192, 216, 208}, 0,
         8,  0,  56, 74,  0,  0,    208, 128, 112, 136, 68, 192,   0,    16, 2, 40, 56},
    {14, true, {40, 64, 72, 192, 216, 208}, 0,
         8,  0,  56, 78,  0, 72,    232, 144, 128, 152, 84, 208, 224,    32, 8, 56, 72},
};
// clang-format on
