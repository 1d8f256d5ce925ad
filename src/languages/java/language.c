/* Java, and whatever else runs on HotSpot. */
#include "languages/language.h"

#include "languages/java/frames/frames.h"

extern const struct provider java_provider;

/* A java that has only just started has its launcher's library, and no JVM yet. */
static bool recognize(const struct process *process)
{
    return process_find_module(process, "libjvm") || process_find_module(process, "libjli");
}

/* Class.method, Class#method or Class::method. */
static bool parse_name(const char *typed, const struct process *process, struct function_name *out)
{
    const char *colon = function_name_separator(typed, ":");
    const char *end = colon ? colon : function_name_separator(typed, ".#");

    if (!end || function_name_has_module(typed) || (process && !recognize(process)))
        return false;
    *out = (struct function_name){typed, end - typed - (colon != NULL), end + 1};
    return true;
}

const struct language java_language = {
    .name = "java",
    .kind = STACK_JAVA,
    .hue = 125,
    .recognize = recognize,
    .frames = &java_frame_namer,
    .provider = &java_provider,
    .parse_name = parse_name,
    .separator = ".",
    .matches_parameters = true,
    .sample_probes = "java$target:java.lang.Thread::entry",
};
