/* The ready questions, whose functions stand in for names on the command line. */
#include <string.h>

#include "commands/latency/latency.h"
#include "process/follower.h"

static const struct language *find_language(struct latency *latency)
{
    const struct host *host = session_host(latency->session);
    const struct language *language = NULL;

    do {
        vector_for_each(followed, &host->follower->all)
            if (!language && (*followed)->process &&
                (language = questions_language((*followed)->process)))
                latency->process = (*followed)->process;
    } while (!language && host->selection && !latency->settings->questions_path &&
             session_await_selected(latency->session));
    if (language || host->follower->targets.count == 0)
        return language;

    const struct followed *target = host->follower->targets.items[0];
    const char *reminder = "the command has run no program that sonde can ask; waiting for one";

    while (!language && target->is_launcher && target->is_command &&
           !latency->settings->print_script &&
           (latency->process = session_await_program(latency->session, reminder)))
        language = questions_language(latency->process);
    return language;
}

/* That of the functions that are timed, or else of the process that they are in. */
static const struct language *language_of_subjects(const struct latency *latency)
{
    vector_for_each(subject, &latency->subjects)
        if (subject->language != &native_language)
            return subject->language;
    return latency->process ? questions_language(latency->process) : NULL;
}

const char *asking_add_parameters(struct latency *latency, const char *path)
{
    struct arena *arena = &latency->arena;
    const char *query = "\"\"";

    if (latency->settings->parameters.count == 0)
        return path;
    vector_for_each(name, &latency->settings->parameters)
        query = arena_format(arena,
                             "strjoin(%s, (this->param = %s[\"%s\"]) == \"\" ? \"\" : "
                             "strjoin(\"&%s=\", this->param))",
                             query, latency->questions.language->request_parameter, *name, *name);
    return arena_format(
        arena,
        "(this->query = %s) == \"\" ? %s : strjoin(strjoin(%s, \"?\"), substr(this->query, 1))",
        query, path, path);
}

static bool check_parameters(const struct latency *latency, struct error *error)
{
    const struct language *language = latency->questions.language;

    vector_for_each(name, &latency->settings->parameters) {
        if (!language || !language->request_parameter) {
            error_set(error, "sonde does not know where this program's query parameters are");
            return error_fix(error, "Leave out --param, or read them with --by.");
        }
        if (!**name || strpbrk(*name, "\"\\&=, \n")) {
            error_set(error, "--param takes one name, as it stands in a URL");
            return error_fix(error, "Give it again for each: --param action --param page");
        }
    }
    return true;
}

bool asking_prepare(struct latency *latency, struct error *error)
{
    struct arena *arena = &latency->arena;
    bool asks = latency->question != QUESTIONS;

    if (!questions_load(&latency->questions,
                        asks ? find_language(latency) : language_of_subjects(latency),
                        latency->settings->questions_path, arena, error) ||
        !check_parameters(latency, error))
        return false;
    vector_for_each(row, &latency->questions)
        if (row->question == latency->question && row->text)
            vector_push_in(arena, &latency->subjects,
                           (struct subject){.name = row->functions,
                                            .language = question_language(row),
                                            .description = question_description(row, arena),
                                            .has_matched = true,
                                            .asked = row->question == QUESTION_REQUESTS
                                                         ? asking_add_parameters(latency, row->text)
                                                         : row->text,
                                            .condition = row->condition});
    if (!asks || latency->subjects.count > 0)
        return true;
    error_set(error, "sonde does not know where this program's %s are",
              question_kinds[latency->question].plural);
    return error_fix(error, "Name their functions in a file, and give it to --questions.");
}

void asking_name_unknown(struct latency *latency)
{
    struct arena *arena = &latency->arena;
    struct probes probes = {0};
    struct error none;

    vector_for_each(row, &latency->questions)
        if (row->question == latency->question && !row->text)
            session_match(latency->session,
                          arena_format(arena, "%s:entry", question_description(row, arena)),
                          &probes, &none);
    vector_for_each(probe, &probes)
        if (!(*probe)->is_adopted)
            notice(latency->notifier,
                   "%s of %s are counted only if it passes them on to a class that sonde knows; "
                   "--questions can add it",
                   question_kinds[latency->question].plural,
                   string_escaped(arena, (*probe)->module));
    vector_close(&probes);
}

static bool is_library(const struct language *language, const char *file)
{
    for (const char *const *glob = language->library_files; *glob; glob++)
        if (glob_matches(*glob, file))
            return true;
    return false;
}

const char *asking_find_line(struct latency *latency, uint64_t stack, struct arena *arena)
{
    const struct language *language = latency->questions.language;
    const struct stack_frame *best = NULL;
    struct stack_frames frames = {0};

    stacks_name(session_host(latency->session)->stacks, stack, STACK_SOURCE, &frames);
    vector_for_each(frame, &frames)
        if (frame->kind == language->kind && frame->file &&
            (!best || (is_library(language, best->file) && !is_library(language, frame->file))))
            best = frame;

    const char *line = best ? arena_format(arena, "%s:%u", best->file, best->line) : NULL;

    vector_close(&frames);
    return line;
}
