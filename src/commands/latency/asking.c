/* The ready questions, whose functions stand in for names on the command line. */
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

bool asking_prepare(struct latency *latency, struct error *error)
{
    struct arena *arena = &latency->arena;
    bool asks = latency->question != QUESTIONS;

    if (!questions_load(&latency->questions,
                        asks ? find_language(latency) : language_of_subjects(latency),
                        latency->settings->questions_path, arena, error))
        return false;
    vector_for_each(row, &latency->questions)
        if (row->question == latency->question && row->text)
            vector_push_in(arena, &latency->subjects,
                           (struct subject){.name = row->functions,
                                            .language = question_language(row),
                                            .description = question_description(row, arena),
                                            .has_matched = true,
                                            .asked = row->text});
    if (!asks || latency->subjects.count > 0)
        return true;
    error_set(error, "sonde does not know where this program's %s are",
              question_kinds[latency->question].name);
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
        if (!table_get(&latency->known_probes, probe, sizeof(*probe)))
            notice(latency->notifier,
                   "%s of %s are counted only if it passes them on to a class that sonde knows; "
                   "--questions can add it",
                   question_kinds[latency->question].name, string_escaped(arena, (*probe)->module));
    vector_close(&probes);
}
