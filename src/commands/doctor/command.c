/* sonde doctor: gathers the findings, and prints them. */
#include <string.h>

#include "commands/doctor/doctor.h"
#include "report/json.h"

enum {
    SUBJECT_WIDTH = 36,
};

struct settings {
    struct pids pids;
    bool json;
};

static const char *const verdict_names[] = {
    [VERDICT_OK] = "ok", [VERDICT_LIMITED] = "limited", [VERDICT_BLOCKED] = "BLOCKED"};

void checkup_add(struct checkup *checkup, const char *subject, enum verdict verdict,
                 const char *fix, const char *format, ...)
{
    struct text raw = {0};
    struct text detail = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    text_append_escaped(&detail, raw.bytes, raw.length);
    vector_push_in(&checkup->arena, &checkup->findings,
                   (struct finding){checkup->section, subject, verdict,
                                    arena_string(&checkup->arena, text_string(&detail)),
                                    arena_string(&checkup->arena, fix ? fix : "")});
    text_close(&raw);
    text_close(&detail);
}

void checkup_add_error(struct checkup *checkup, const char *subject, enum verdict verdict,
                       const struct error *error)
{
    checkup_add(checkup, subject, verdict, error->fix, "%s", error->message);
}

void checkup_probes(struct checkup *checkup, struct session *session, const char *subject,
                    const char *description)
{
    struct probes probes = {0};
    struct error error;

    if (session_match(session, description, &probes, &error))
        checkup_add(checkup, subject, VERDICT_OK, NULL, "%s matches %zu probes", description,
                    probes.count);
    else
        checkup_add_error(checkup, subject, VERDICT_LIMITED, &error);
    vector_close(&probes);
}

static void write_text(const struct checkup *checkup, struct text *out)
{
    const char *section = NULL;

    vector_for_each(finding, &checkup->findings) {
        if (finding->section != section)
            text_printf(out, "%s%s\n", section ? "\n" : "", finding->section);
        section = finding->section;
        text_printf(out, "  %-8s %-*s%s\n", verdict_names[finding->verdict],
                    finding->detail[0] ? SUBJECT_WIDTH : 0, finding->subject, finding->detail);
        for (const char *line = finding->fix; *line; line += line[0] == '\n') {
            size_t length = strcspn(line, "\n");

            text_repeat(out, ' ', 11 + SUBJECT_WIDTH);
            text_append_escaped(out, line, length);
            text_append_char(out, '\n');
            line += length;
        }
    }
}

static void write_json(const struct checkup *checkup, struct text *out)
{
    vector_for_each(finding, &checkup->findings) {
        struct json json = {.out = out};

        json_begin_object(&json, NULL);
        json_text(&json, "section", finding->section);
        json_text(&json, "subject", finding->subject);
        json_text(&json, "verdict",
                  finding->verdict == VERDICT_BLOCKED ? "blocked"
                                                      : verdict_names[finding->verdict]);
        json_text(&json, "detail", finding->detail);
        json_text(&json, "fix", finding->fix);
        json_end_object(&json);
    }
}

static bool run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct checkup checkup = {.notifier = invocation->session.notifier};
    struct text out = {0};

    checkup_machine(&checkup);
    vector_for_each(pid, &settings->pids)
        checkup_process(&checkup, *pid);
    vector_for_each(finding, &checkup.findings)
        if (finding->verdict == VERDICT_BLOCKED)
            invocation->status = STATUS_FAILURE;
    (settings->json ? write_json : write_text)(&checkup, &out);

    bool ok = command_write(invocation, &out, error);

    text_close(&out);
    arena_close(&checkup.arena);
    return ok;
}

static const struct command_option options[] = {
    {"pid", 'p', OPTION_PIDS, offsetof(struct settings, pids), "PID", "check this process too"},
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL,
     "write a line of JSON for each"},
    {0},
};

const struct command doctor_command = {
    .name = "doctor",
    .summary = "say what this kernel, these privileges and a process allow",
    .details = "The exit status is 1 if anything is BLOCKED.\n"
               "\n"
               "Examples:\n"
               "  sonde doctor\n"
               "  sonde doctor -p PID\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
