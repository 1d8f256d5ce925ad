/*
 * For BPF code: remembers the names and lines of calls by their addresses, as finding them takes up
 * to six reads of PHP's memory. PHP reuses addresses, so an entry is valid only in an epoch: a time
 * in which PHP can't have freed the function. That is from one restart of opcache to the next for
 * what is in its memory, the life of the process for a command's functions, and else one walk.
 */
#pragma once

#include "languages/php/frames/view.h"

enum {
    KNOWN_CALLS = 8192,
    SAPI_NAME_CLI = 'c' | 'l' << 8 | 'i' << 16,
};

struct call_site {
    __u64 function; /* 0 for the code of a file, which PHP copies for each run */
    __u64 opline;   /* 0 for a built-in function */
};

struct call {
    __u64 key; /* of its names */
    __u32 line;
    __u16 has_name;
    __u16 is_built_in;
};

/* All CPUs write these without a lock. A torn one fails its check, as another call's does. */
struct known_call {
    __u64 check;
    __u64 key;
    __u64 detail; /* the rest of the call */
};

struct epochs {
    __u64 of_walk;
    __u64 lasting;                 /* 0 if nothing is known to last */
    struct php_code_range opcache; /* unless this is empty, only what is in it lasts */
};

extern struct map_definition php_calls;

static __always_inline __u64 mix(__u64 key, __u64 word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 29;
}

/* What is close in PHP's memory is close here, so that a walk touches few pages. */
static __always_inline volatile struct known_call *place_of_call(const struct epochs *epochs,
                                                                 struct call_site site)
{
    __u64 address = site.opline ? site.opline : site.function;
    __u32 index = (address / sizeof(struct zend_opline) + epochs->lasting) % KNOWN_CALLS;

    /* The code of a file seldom comes twice in a walk, and lasts only in opcache. */
    if (!site.function && !(site.opline && epochs->opcache.size))
        return NULL;
    return bpf_map_lookup_elem(&php_calls, &index);
}

static __always_inline __u64 hash_call(struct call_site site, __u64 key, __u64 detail)
{
    return mix(mix(0, site.function), site.opline) + mix(mix(1, detail), key);
}

static __always_inline bool recall_call(const struct epochs *epochs, struct call_site site,
                                        struct call *out)
{
    const volatile struct known_call *known = place_of_call(epochs, site);

    if (!known)
        return false;

    __u64 key = known->key;
    __u64 detail = known->detail;
    __u64 epoch = known->check ^ hash_call(site, key, detail);

    *out = (struct call){key, (__u32)detail, (__u16)(detail >> 32), detail >> 48};
    return epoch == epochs->lasting || epoch == epochs->of_walk;
}

static __always_inline void remember_call(const struct epochs *epochs, struct call_site site,
                                          const struct call *call, bool lasts)
{
    volatile struct known_call *known = place_of_call(epochs, site);
    __u64 detail = (__u64)call->is_built_in << 48 | (__u64)call->has_name << 32 | call->line;

    if (!known)
        return;
    known->key = call->key;
    known->detail = detail;
    known->check = hash_call(site, call->key, detail) ^
                   (lasts && epochs->lasting ? epochs->lasting : epochs->of_walk);
}

/*
 * A request keeps a function that it has called by name, as PHP's own caches of calls assume. But
 * Closure::call runs a passing copy that need not be marked, in a call of execute_ex of its own.
 */
static __always_inline bool call_lasts(const struct epochs *epochs, struct call_site site,
                                       const struct zend_function *function, __u32 frame_flags,
                                       const struct php_layout *layout)
{
    __u32 passing = layout->closure_flag | FUNCTION_IS_TRAMPOLINE | FUNCTION_IS_NEVER_CACHED;

    if (epochs->opcache.size)
        return (site.function ? site.function : site.opline) - epochs->opcache.start <
               epochs->opcache.size;
    return function->name && !(function->flags & passing) && !(frame_flags & FRAME_IS_TOP);
}

/* The SAPI has no hooks during the request that preloads, which comes before the command's own. */
static __always_inline void learn_whether_command(struct php_view *view)
{
    if (view->sapi && php_word(view->sapi + SAPI_MODULE_DEACTIVATE)) {
        view->is_command = (__u32)php_word(php_word(view->sapi)) == SAPI_NAME_CLI;
        view->sapi = 0;
    }
}

/* `head` is scratch memory. Apache's reloads can't be told apart, so its workers share nothing. */
static __always_inline void begin_epochs(struct epochs *epochs, const struct php_view *view,
                                         __u64 run, __u64 head[OPCACHE_HEAD_WORDS])
{
    const struct php_opcache *opcache = &view->opcache;

    epochs->lasting = epochs->opcache.size = 0;
    if (CONSTANT(STANDS_IN))
        return; /* the mirror may be of a thread that has moved on */
    if (!opcache->start) {
        epochs->lasting = view->is_command ? run : 0;
        return;
    }
    if (user_read(head, OPCACHE_HEAD_WORDS * sizeof(*head), opcache->start) != 0 ||
        head[OPCACHE_GLOBALS_POINTER] != opcache->start + opcache->globals_word * sizeof(*head))
        return;

    const __u64 *globals =
        head + at_most(opcache->globals_word, OPCACHE_HEAD_WORDS - OPCACHE_GLOBALS_WORDS);
    const __u64 *restarts = globals + OPCACHE_RESTART_COUNTS;
    __u64 epoch = mix(mix(0, opcache->inode), restarts[0] + restarts[1] + restarts[2]);

    epoch = mix(mix(epoch, globals[OPCACHE_START_TIME]), globals[OPCACHE_START_TIME + 1]);
    epochs->lasting = mix(mix(epoch, opcache->start), view->is_library ? run : 0);
    epochs->opcache.start = opcache->start;
    epochs->opcache.size = head[at_most(opcache->size_word, OPCACHE_HEAD_WORDS - 1)];
}
