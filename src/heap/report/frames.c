/* Recognises the runtime libraries' own allocations by the names in their stacks. */
#include "heap/report/frames.h"

#include <string.h>

#include "languages/language.h"

static const char *const thread_makers[] = {"pthread_create", "__pthread_create",
                                            "__pthread_create_2_1"};

/* None of these calls back into the program, so one anywhere in a stack settles the matter. */
static const char *const cache_makers[] = {
    "_IO_file_doallocate",
    "_IO_wfile_doallocate",
    "setlocale",
    "tzset",
    "__tzset",
    "__tz_convert",
    "__cxa_atexit",
    "__register_atfork",
    "__nss_database_get",
    "__nss_module_*",
    "__gconv_load_conf",
    "_nl_find_domain",
    "_dl_non_dynamic_init",
    "__libc_setup_tls",
    "__register_frame_info*",
    "_Unwind_Find_FDE",
    "_GLOBAL__sub_I_eh_alloc.cc",
};

static const char *const musl_heap_makers[] = {"__libc_malloc_impl", "__malloc_alloc_meta",
                                               "alloc_group", "alloc_slot"};

static const char *const releasers[] = {"free", "cfree", "__libc_free"};

static const char *const standard_modules[] = {
    "libc.so*",      "libc-2.*",   "libpthread[.-]*", "ld-linux*",   "ld-musl*",
    "libstdc++.so*", "libc++.so*", "libc++abi.so*",   "libstd-*.so",
};

static const char *const standard_files[] = {
    "*/include/c++/*",
    "/rustc/*",
    "/rust/deps/*",
    "library/std/*",
    "library/alloc/*",
    "library/core/*",
    "*/rustlib/src/rust/library/*",
};

/* For frames without a file. */
static const char *const standard_functions[] = {
    "_start",  "std::*",   "__gnu_cxx::*", "core::*",  "alloc::*",
    "<std::*", "<core::*", "<alloc::*",    "__rust_*", "__rdl_*",
};

static bool is_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; name && i < count; i++)
        if (glob_matches(patterns[i], name))
            return true;
    return false;
}

bool frame_is_standard(const struct stack_frame *frame)
{
    return is_any(frame->module, standard_modules, COUNT_OF(standard_modules)) ||
           (frame->file
                ? is_any(frame->file, standard_files, COUNT_OF(standard_files))
                : is_any(frame->function, standard_functions, COUNT_OF(standard_functions)));
}

static bool has_any(const struct stack_frames *frames, const char *const *patterns, size_t count)
{
    vector_for_each(frame, frames)
        for (size_t i = 0; frame->kind == STACK_NATIVE && frame->function && i < count; i++)
            if (frame->function[0] == patterns[i][0] && glob_matches(patterns[i], frame->function))
                return true;
    return false;
}

static bool is_in(const struct stack_frame *frame, const char *module_prefix)
{
    return frame->module && string_starts_with(frame->module, module_prefix);
}

size_t frames_of_allocator(const struct stack_frames *frames)
{
    size_t count = 0;

    while (count + 1 < frames->count && frames->items[count].function &&
           string_starts_with(frames->items[count].function, "operator new"))
        count++;
    return count;
}

/* libstdc++ sets memory aside for exceptions when it is loaded. */
static bool is_library_setting_up(const struct stack_frames *frames)
{
    size_t at = 0;

    while (at < frames->count && is_in(&frames->items[at], "libstdc++"))
        at++;
    return at < frames->count && is_in(&frames->items[at], "ld-linux");
}

static bool is_whole(const struct stack_frames *frames)
{
    return !frames->is_cut_short && frames->count > 2;
}

/* In a shared musl those functions have no names. */
static bool is_musls_heap(const struct stack_frames *frames)
{
    const struct stack_frame *top = frames->items;

    if (frames->count == 0 || (top->file && !strstr(top->file, "mallocng")))
        return false;
    if (top->function)
        return !is_whole(frames) && has_any(&(struct stack_frames){frames->items, 1},
                                            musl_heap_makers, COUNT_OF(musl_heap_makers));
    return is_in(top, "ld-musl") || (top->module && string_equals(top->module, "libc.so"));
}

/* glibc maps an arena in a thread's first free(), whose return no uprobe waits for. */
static bool is_inside_free(const struct stack_frames *frames)
{
    vector_for_each(frame, frames) {
        if (!is_in(frame, "libc.so.6"))
            break;
        if (has_any(&(struct stack_frames){frame, 1}, releasers, COUNT_OF(releasers)))
            return true;
    }
    return false;
}

static bool is_for_a_tracker(const struct stack_frames *frames)
{
    for_each_language(language)
        for (const char *const *name = language->tracker_allocators; name && *name; name++)
            if (has_any(frames, name, 1))
                return true;
    return false;
}

bool frames_are_allocators_heap(const struct stack_frames *frames)
{
    return is_musls_heap(frames) || is_inside_free(frames) || is_for_a_tracker(frames);
}

bool frames_make_thread_stack(const struct stack_frames *frames)
{
    return has_any(frames, thread_makers, COUNT_OF(thread_makers));
}

bool frames_are_a_languages_own(const struct stack_frames *frames)
{
    for_each_language(language)
        for (const char *const *name = language->runtime_allocators; name && *name; name++)
            if (has_any(frames, name, 1))
                return true;
    return false;
}

bool frames_are_runtimes(const struct stack_frames *frames)
{
    return frames->count > 0 &&
           (is_library_setting_up(frames) || is_in(frames->items, "libtcmalloc") ||
            is_in(frames->items, "libjemalloc") || is_in(frames->items, "libmimalloc") ||
            frames_make_thread_stack(frames) || frames_are_a_languages_own(frames) ||
            has_any(frames, cache_makers, COUNT_OF(cache_makers)));
}

static bool is_wrapper(const struct stack_frame *frame)
{
    return frame_is_standard(frame) ||
           (frame->function && (strcasestr(frame->function, "alloc") ||
                                string_starts_with(frame->function, "operator new")));
}

void frames_name_site(const struct stack_frames *frames, struct text *out)
{
    size_t at = 0;

    while (at < frames->count && is_wrapper(&frames->items[at]))
        at++;
    if (frames->count == 0) {
        text_append_string(out, "(no stack)");
        return;
    }

    const struct stack_frame *site = &frames->items[at < frames->count ? at : 0];

    stack_frame_label(site, out);
    if (site->file && site->line)
        text_printf(out, " at %s:%u", string_basename(site->file), site->line);
}
