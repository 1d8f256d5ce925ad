/*
 * The built-in variables, subroutines, actions and aggregating functions. Comments give each call
 * as it stands in the checked tree: `operands` already have the types shown, [x] may be absent,
 * and what follows a semicolon is in the node's `constants`, with defaults filled in.
 */
#pragma once

#include <stdbool.h>

enum builtin_id {
    /* Variables: NODE_BUILTIN. arg0 and args[] are NODE_ARGUMENT. */
    BUILTIN_CALLER,
    BUILTIN_CPU,
    BUILTIN_CURTHREAD,
    BUILTIN_EPID,
    BUILTIN_ERRNO,
    BUILTIN_EXECNAME,
    BUILTIN_GID,
    BUILTIN_ID,
    BUILTIN_IPL,
    BUILTIN_PID,
    BUILTIN_PPID,
    BUILTIN_PROBEFUNC,
    BUILTIN_PROBEMOD,
    BUILTIN_PROBENAME,
    BUILTIN_PROBEPROV,
    BUILTIN_STACKDEPTH,
    BUILTIN_TID,
    BUILTIN_TIMESTAMP,
    BUILTIN_UCALLER,
    BUILTIN_UID,
    BUILTIN_UREGS, /* [; index of a 64-bit word of the user's struct pt_regs] */
    BUILTIN_USTACKDEPTH,
    BUILTIN_VTIMESTAMP,
    BUILTIN_WALLTIMESTAMP,

    /* Subroutines: NODE_CALL. */
    BUILTIN_ALLOCA,     /* void *(size_t) */
    BUILTIN_BASENAME,   /* string (string) */
    BUILTIN_BCOPY,      /* void (void *from, void *to, size_t) */
    BUILTIN_CLEANPATH,  /* string (string) */
    BUILTIN_COPYIN,     /* void *(uintptr_t, size_t) */
    BUILTIN_COPYINSTR,  /* string (uintptr_t, [size_t]) */
    BUILTIN_COPYINTO,   /* void (uintptr_t, size_t, void *to) */
    BUILTIN_COPYOUT,    /* void (void *from, uintptr_t, size_t) */
    BUILTIN_COPYOUTSTR, /* void (string, uintptr_t, size_t) */
    BUILTIN_DIRNAME,    /* string (string) */
    BUILTIN_FOLDPATH,   /* string (string) */
    BUILTIN_FOLDURL,    /* string (string) */
    BUILTIN_FOLDSQL,    /* string (string) */
    BUILTIN_GETMAJOR,   /* int (uint32_t) */
    BUILTIN_GETMINOR,
    BUILTIN_HTONL, /* uint32_t (uint32_t); ntohl and the like are the same rows */
    BUILTIN_HTONLL,
    BUILTIN_HTONS,
    BUILTIN_INDEX,       /* int (string, string, [int]) */
    BUILTIN_INET_NTOA,   /* string (void *) */
    BUILTIN_INET_NTOA6,  /* string (void *; strict) */
    BUILTIN_INET_NTOP,   /* string (int family, void *) */
    BUILTIN_LINK_NTOP,   /* string (int hardware, void *) */
    BUILTIN_LLTOSTR,     /* string (int64_t, [int base]) */
    BUILTIN_PROGENYOF,   /* int (int) */
    BUILTIN_RAND,        /* int () */
    BUILTIN_RINDEX,      /* int (string, string, [int]) */
    BUILTIN_SPECULATION, /* int () */
    BUILTIN_STRCHR,      /* string (string, char) */
    BUILTIN_STRJOIN,     /* string (string, string) */
    BUILTIN_STRLEN,      /* size_t (string) */
    BUILTIN_STRRCHR,     /* string (string, char) */
    BUILTIN_STRSTR,      /* string (string, string) */
    BUILTIN_STRTOK,      /* string (string, string); the first may be a CONVERT_ZERO cast */
    BUILTIN_STRTOLL,     /* int64_t (string, [int base]) */
    BUILTIN_SUBSTR,      /* string (string, int, [int]) */
    BUILTIN_TEXTOF,      /* has become a conversion, or another call */
    BUILTIN_TOLOWER,     /* string (string) */
    BUILTIN_TOUPPER,
    BUILTIN_EXTRA, /* uint64_t (integers or stacks): the environment's subroutine node->string */

    /* Values with types of their own. As a statement, each is the operand of a BUILTIN_TRACE. */
    BUILTIN_STACK,  /* (; frames, or 0 for the option's) */
    BUILTIN_USTACK, /* (; frames, or 0); also jstack */
    BUILTIN_SYM,    /* (uintptr_t); also func */
    BUILTIN_MOD,
    BUILTIN_USYM, /* also ufunc */
    BUILTIN_UMOD,
    BUILTIN_UADDR,

    /* Actions: NODE_CALL, and only ever a whole statement. @ is a NODE_AGGREGATION. */
    BUILTIN_BREAKPOINT,  /* () */
    BUILTIN_CHILL,       /* (int64_t) */
    BUILTIN_CLEAR,       /* (@) */
    BUILTIN_COMMIT,      /* (int) */
    BUILTIN_DENORMALIZE, /* (@) */
    BUILTIN_DISCARD,     /* (int) */
    BUILTIN_EXIT,        /* (int) */
    BUILTIN_FREOPEN,     /* (values...), with node->format */
    BUILTIN_FTRUNCATE,   /* () */
    BUILTIN_NORMALIZE,   /* (@, int64_t) */
    BUILTIN_PANIC,       /* () */
    BUILTIN_PRINT,       /* (any value); print(pointer) has become print(*pointer; 1) */
    BUILTIN_PRINTA,      /* (@...), with node->format or NULL */
    BUILTIN_PRINTF,      /* (values...), with node->format */
    BUILTIN_RAISE,       /* (int) */
    BUILTIN_SETOPT,      /* (string, [string]) */
    BUILTIN_SPECULATE,   /* (int) */
    BUILTIN_STOP,        /* () */
    BUILTIN_SYSTEM,      /* (values...), with node->format */
    BUILTIN_TRACE,       /* (any value) */
    BUILTIN_TRACEMEM,    /* (pointer, [size_t shown]; size) */
    BUILTIN_TRUNC,       /* (@, [int64_t]) */

    /* Aggregating functions: struct aggregation's `function`. Operands are int64_t. */
    BUILTIN_AVG,        /* (value) */
    BUILTIN_COUNT,      /* () */
    BUILTIN_LLQUANTIZE, /* (value, [increment]) */
    BUILTIN_LQUANTIZE,  /* (value, [increment]) */
    BUILTIN_MAX,
    BUILTIN_MIN,
    BUILTIN_QUANTIZE, /* (value, [increment]) */
    BUILTIN_STDDEV,
    BUILTIN_SUM,

    BUILTIN_ID_COUNT,
};

const char *builtin_name(enum builtin_id id);
bool builtin_is_action(enum builtin_id id);
