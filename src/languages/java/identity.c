/* See identity.h. */
#include "languages/java/identity.h"

#include <string.h>

#include "languages/java/attach/attach.h"
#include "languages/java/attach/plan.h"

static bool takes_next_word(const char *option)
{
    static const char *const options[] = {"-cp",
                                          "-classpath",
                                          "-p",
                                          "--*-path",
                                          "--add-*",
                                          "--limit-modules",
                                          "--patch-module",
                                          "--enable-native-access",
                                          "--source"};

    for (size_t i = 0; i < COUNT_OF(options) && !strchr(option, '='); i++)
        if (glob_matches(options[i], option))
            return true;
    return false;
}

/* The first word that is no option is a class, a jar, a source file or MODULE/CLASS. */
void java_name_program(const struct strings *words, struct arena *arena, struct strings *out)
{
    if (!string_equals(string_basename(words->items[0]), "java"))
        return;
    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];

        if (string_starts_with(word, "--module=")) {
            word += strlen("--module=");
        } else if (*word == '-' || *word == '@') {
            i += takes_next_word(word);
            continue;
        }

        const char *name = string_basename(word);
        const char *dot = strrchr(name, '.');

        if (dot && (glob_matches(".[jw]ar", dot) || string_equals(dot, ".java")))
            vector_push_in(arena, out, arena_substring(arena, name, (size_t)(dot - name)));
        else if (dot)
            vector_push_in(arena, out, dot + 1);
        vector_push_in(arena, out, name);
        return;
    }
}

/* One that can't tell is tried, so that the provider says what is wrong with it. */
bool java_has_started(struct process *process)
{
    struct hotspot vm = {process, hotspot_find_library(process)};

    return vm.library && !process_is_stopped(process) &&
           (hotspot_is_running(&vm) || !hotspot_symbol(&vm, HOTSPOT_PHASE_SYMBOL));
}

void java_describe(struct process *process, struct arena *arena, struct runtime_facts *out)
{
    struct hotspot vm;
    struct error error;

    if (!hotspot_open(&vm, process, &error))
        out->probes_obstacle = out->stacks_obstacle = arena_string(arena, error.message);
    else if (!jvm_plan_is_possible(&vm, &error) || !jvm_attach_is_allowed(&vm, &error))
        out->probes_obstacle = arena_string(arena, error.message);
    if (vm.release)
        out->version = arena_format(arena, "%u", vm.release);
    hotspot_close(&vm);
}
