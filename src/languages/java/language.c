/* Java, and whatever else runs on HotSpot. */
#include "languages/language.h"

#include <ctype.h>
#include <string.h>

#include "languages/java/frames/frames.h"
#include "languages/java/hotspot/threads.h"
#include "languages/java/identity.h"
#include "languages/java/provider/sampled_code.h"
#include "languages/java/waits.h"

extern const struct provider java_provider;
extern const struct tracker java_heap_tracker;
extern const struct question_row java_questions[];

/* A java that has only just started has its launcher's library, and no JVM yet. */
static bool recognize(const struct process *process)
{
    return process_find_module(process, "libjvm") || process_find_module(process, "libjli");
}

/* Without generics, or the module and the source file that a stack trace has around a method. */
static char *tidy(struct arena *arena, const char *typed)
{
    const char *slash = strchr(typed, '/');
    char *name = arena_string(arena, typed);
    char *to = name;
    unsigned depth = 0;

    if (slash && memchr(typed, '.', slash - typed) && !string_starts_with(slash, "/0x"))
        typed = slash + 1;
    for (const char *at = typed; *at && !string_starts_with(at, " ("); at++) {
        if (*at == '(' &&
            (at[strcspn(at, ":)")] == ':' || strstr(at, ".java)") ||
             string_equals(at, "(Native Method)") || string_equals(at, "(Unknown Source)")))
            break;
        depth +=
            *at == '<' && !string_starts_with(at, "<init>") && !string_starts_with(at, "<clinit>");
        if (depth == 0)
            *to++ = *at == '/' && !string_starts_with(at, "/0x") ? '.' : *at;
        depth -= depth > 0 && *at == '>';
    }
    *to = '\0';
    return name;
}

static bool is_native_function(const struct process *process, const char *name)
{
    vector_for_each(module, &process->modules)
        if (elf_find_symbol((*module)->elf, name))
            return true;
    return false;
}

/* Class.method, Class#method or Class::method; a method, a class or a package. */
static void parse_name(const char *typed, const struct process *process, struct arena *arena,
                       struct function_names *out)
{
    if (function_name_has_module(typed) || (process && !recognize(process)))
        return;

    const char *name = tidy(arena, typed);
    const char *colon = function_name_separator(name, ":");
    const char *end = colon ? colon : function_name_separator(name, ".#");
    const char *last = end ? end + 1 : name;
    const char *class = end ? arena_substring(arena, name, end - name - (colon > name)) : "";
    bool is_path = (!end || *end == '.') && !strchr(name, '(');

    if (!end && (!process || glob_is_pattern(typed) || is_native_function(process, typed)))
        return;
    if (!end && is_path && isupper((unsigned char)*last))
        vector_push_in(arena, out, {name, ""});
    vector_push_in(arena, out, {class, string_equals(last, "new") ? "<init>" : last});
    if (end && is_path && isupper((unsigned char)*last))
        vector_push_in(arena, out, {name, ""});
    else if (is_path && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        vector_push_in(arena, out,
                       {arena_format(arena, "%s.*", string_equals(last, "*") ? class : name), ""});
}

static const char *const sampling_functions[] = {
    "JvmtiExport::*sampled*", "Jvmti*ObjectAllocEventCollector::*", "ThreadHeapSampler::*",
    "JvmtiEventController*::thread_started*", NULL};

const struct language java_language = {
    .name = "java",
    .kind = STACK_JAVA,
    .hue = 125,
    .recognize = recognize,
    .describe = java_describe,
    .name_program = java_name_program,
    .has_started = java_has_started,
    .frames = &java_frame_namer,
    .provider = &java_provider,
    .heap = &java_heap_tracker,
    .tracker_allocators = sampling_functions,
    .parse_name = parse_name,
    .separator = ".",
    .name_threads = java_name_threads,
    .parks_in = java_parks_in,
    .wait_rules = java_wait_rules,
    .shows_locks = true,
    .allocation_probes = java_allocation_probes,
    .sampling_caveat = java_sampling_caveat,
    .exact_sampling = ":::" JAVA_EXACT_NAME,
    .sample_probes = "java$target:java.lang.Thread::entry",
    .questions = java_questions,
};
