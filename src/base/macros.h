/* The few macros that every module wants. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_UP(value, alignment) (((value) + (alignment)-1) / (alignment) * (alignment))
#define ORDER(a, b) (((a) > (b)) - ((a) < (b))) /* as qsort wants it */
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* For a loop that reads megabytes in order: the processor itself stops at the end of each page. */
#define PREFETCH_AHEAD(address) __builtin_prefetch((const char *)(address) + 2048)

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
