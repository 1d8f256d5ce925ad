/* DTrace's command line. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/nearest.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/front_ends.h"
#include "engine/listing.h"
#include "engine/options.h"

struct request {
    const char *program;
    struct arguments arguments;
    struct session_settings session;
    VECTOR(struct session_source) sources;
    bool lists;
    bool only_compiles;
    bool is_verbose;
    bool disassembles;
    bool shows_version;
};

#define FIELD(name) offsetof(struct request, name)

static const struct command_option options[] = {
    {NULL, 'n', OPTION_STRING, IN_ORDER, "PROGRAM",
     "clauses, on [[[provider:]module:]function:]name"},
    {NULL, 's', OPTION_STRING, IN_ORDER, "FILE", "a D script"},
    {NULL, 'f', OPTION_STRING, IN_ORDER, "PROGRAM", "as -n, on [[provider:]module:]function"},
    {NULL, 'm', OPTION_STRING, IN_ORDER, "PROGRAM", "as -n, on [provider:]module"},
    {NULL, 'P', OPTION_STRING, IN_ORDER, "PROGRAM", "as -n, on a provider"},
    {NULL, 'i', OPTION_STRING, IN_ORDER, "PROGRAM", "as -n, on a probe's id"},
    {NULL, 'l', OPTION_FLAG, FIELD(lists), NULL, "list the probes instead of enabling them"},
    {NULL, 'v', OPTION_FLAG, FIELD(is_verbose), NULL,
     "show stability; with -l, the types of args[]"},
    {NULL, 'e', OPTION_FLAG, FIELD(only_compiles), NULL, "compile, but enable nothing"},
    {NULL, 'S', OPTION_FLAG, FIELD(disassembles), NULL, "show the BPF code of each clause"},
    {NULL, 'q', OPTION_FLAG, IN_ORDER, NULL, "print only what the script prints"},
    {NULL, 'F', OPTION_FLAG, IN_ORDER, NULL, "indent entries and returns"},
    {NULL, 'w', OPTION_FLAG, IN_ORDER, NULL, "allow destructive actions"},
    {NULL, 'Z', OPTION_FLAG, IN_ORDER, NULL, "allow descriptions that match no probe"},
    {NULL, 'b', OPTION_STRING, IN_ORDER, "SIZE", "the size of the buffer of records"},
    {NULL, 'C', OPTION_FLAG, IN_ORDER, NULL, "run the C preprocessor on scripts"},
    {NULL, 'D', OPTION_STRING, IN_ORDER, "NAME[=VALUE]", "with -C, define a macro"},
    {NULL, 'U', OPTION_STRING, IN_ORDER, "NAME", "with -C, undefine a macro"},
    {NULL, 'I', OPTION_STRING, IN_ORDER, "FOLDER", "with -C, look for headers here"},
    {NULL, 'H', OPTION_FLAG, IN_ORDER, NULL, "with -C, print the headers that are included"},
    {NULL, 'X', OPTION_STRING, IN_ORDER, "a|c|s|t", "with -C, the dialect of C"},
    {NULL, 'L', OPTION_STRING, IN_ORDER, "FOLDER", "read the D libraries in this folder"},
    {"version", 'V', OPTION_FLAG, FIELD(shows_version), NULL, "print the version"},
    /* Known, but not shown. */
    {NULL, '6', OPTION_STRING, IN_ORDER, "4"},
    {NULL, '3', OPTION_STRING, IN_ORDER, "2"},
    {NULL, 'a', OPTION_FLAG, IN_ORDER},
    {NULL, 'A', OPTION_FLAG, IN_ORDER},
    {NULL, 'G', OPTION_FLAG, IN_ORDER},
    {0},
};

/* What the letters above stand for. */
static const char source_letters[] = {
    [DESCRIPTION_NAME] = 'n',     [DESCRIPTION_FUNCTION] = 'f', [DESCRIPTION_MODULE] = 'm',
    [DESCRIPTION_PROVIDER] = 'P', [DESCRIPTION_ID] = 'i',
};
static const char *const engine_options[128] = {
    ['q'] = "quiet",   ['F'] = "flowindent", ['w'] = "destructive", ['Z'] = "zdefs",
    ['b'] = "bufsize", ['C'] = "cpp",        ['D'] = "define",      ['U'] = "undef",
    ['I'] = "incdir",  ['H'] = "cpphdrs",    ['X'] = "stdc",        ['L'] = "libdir",
};
static const char no_building[] = "sonde traces USDT probes, but does not build them. Use "
                                  "<sys/sdt.h>, or the dtrace script in systemtap-sdt-dev.";
static const char no_anonymous[] = "Tracing can't begin before sonde runs, as Linux boots.";
static const char *const refusals[128] = {
    ['a'] = no_anonymous,
    ['A'] = no_anonymous,
    ['G'] = no_building,
    ['h'] = no_building,
    ['3'] = "Scripts are always compiled for 64 bits.",
};

static const char examples[] =
    "examples:\n"
    "  Count a program's system calls:\n"
    "    %1$s -c 'ls /' -n 'syscall:::entry /pid == $target/ { @[probefunc] = count(); }'\n"
    "  See who allocates how much, until Ctrl-C:\n"
    "    %1$s -p PID -n 'pid$target:libc:malloc:entry { @[ustack(3)] = quantize(arg0); }'\n"
    "  List the functions of a program:\n"
    "    %1$s -ln 'pid$target:php::entry' -c 'php test.php'\n"
    "  Run a script, with 42 as its $1:\n"
    "    %1$s -q -s script.d 42\n";

bool is_called_dtrace(const char *program)
{
    return string_equals(program, "dtrace");
}

static void print_help(const char *program, const struct option_table *tables, size_t table_count,
                       FILE *stream)
{
    struct text help = {0};

    text_printf(&help, "usage: %s [OPTIONS] -n PROGRAM | -s FILE [ARGUMENTS...]\n", program);
    if (!is_called_dtrace(program)) {
        text_printf(&help, "       %s COMMAND [--help] ...\n\ncommands:\n", program);
        for (size_t i = 0; commands[i]; i++)
            text_printf(&help, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    }
    text_append_string(&help, "\noptions:\n");
    arguments_describe(tables, table_count, &help);
    text_append_char(&help, '\n');
    text_printf(&help, examples, program);
    fputs(help.bytes, stream);
    text_close(&help);
}

static bool refuse_letter(char letter, struct error *error)
{
    error_set(error, "-%c%s is not supported", letter, letter == '3' ? "2" : "");
    return error_fix(error, "%s", refusals[(int)letter]);
}

static bool interpret(struct request *request, const struct argument *argument, struct error *error)
{
    struct arena *arena = &request->arguments.arena;
    char letter = argument->option->letter;
    const char *form = memchr(source_letters, letter, sizeof(source_letters));
    const char *name = engine_options[(int)letter];

    if (refusals[(int)letter])
        return refuse_letter(letter, error);
    if (letter == 's')
        vector_push_in(arena, &request->sources,
                       (struct session_source){.path = string_equals(argument->value, "-")
                                                           ? "/dev/stdin"
                                                           : argument->value});
    else if (form)
        vector_push_in(arena, &request->sources,
                       (struct session_source){argument->value, NULL, form - source_letters});
    else if (name)
        vector_push_in(arena, &request->session.options,
                       argument->value ? arena_format(arena, "%s=%s", name, argument->value)
                                       : name);
    return true;
}

static bool refuse_lone_operand(const struct request *request, struct error *error)
{
    const char *word = request->arguments.operands.items[0];
    struct nearest nearest = {0};

    for (size_t i = 0; commands[i] && !is_called_dtrace(request->program); i++)
        nearest_offer(&nearest, word, commands[i]->name, NULL);
    error_set(error, "'%s' is not a command, and there is no script for it to be an argument of",
              word);
    if (access(word, R_OK) == 0)
        return error_fix(error, "To run it as a script, put -s before it.");
    return nearest.count && error_fix(error, "Did you mean '%s %s'? It comes before any option.",
                                      request->program, nearest.best[0].label);
}

static bool understand(struct request *request, struct error *error)
{
    vector_for_each(argument, &request->arguments.in_order)
        if (!interpret(request, argument, error))
            return false;
    if (request->sources.count > 0 || request->shows_version)
        return true;
    if (request->arguments.operands.count > 0)
        return refuse_lone_operand(request, error);
    if (!request->lists)
        return error_set(error, "no probes specified");
    vector_push_in(&request->arguments.arena, &request->sources, (struct session_source){":::"});
    return true;
}

/* A script goes by its path, and other text by its first description. */
static const char *name_source(struct request *request, size_t index, const char *quote)
{
    const struct session_source *source = &request->sources.items[index];
    struct arena *arena = &request->arguments.arena;

    if (!source->text)
        return arena_format(arena, "script %s%s%s", quote, source->path, quote);
    return arena_format(arena, "description %s%.*s%s", quote, (int)strcspn(source->text, "{/"),
                        source->text, quote);
}

static void announce_matches(struct request *request, const struct session *session)
{
    for (size_t i = 0; i < request->sources.count; i++) {
        size_t count = session_match_count(session, i);

        notice(request->session.notifier, "%s matched %zu probe%s", name_source(request, i, "'"),
               count, plural(count));
    }
}

static bool disassemble(struct session *session, struct error *error)
{
    struct text code = {0};
    bool succeeded = session_disassemble(session, &code, error);

    file_write_all(STDERR_FILENO, code.bytes, code.length);
    text_close(&code);
    return succeeded;
}

static bool compile(struct request *request, struct session *session, struct error *error)
{
    struct session_script script = {request->sources.items, request->sources.count};
    const char *path = request->sources.items[0].path;

    vector_push_in(&request->arguments.arena, &script.arguments, path ? path : request->program);
    vector_for_each(operand, &request->arguments.operands)
        vector_push_in(&request->arguments.arena, &script.arguments, *operand);
    return session_compile(session, &script, error) &&
           (!request->disassembles || disassemble(session, error));
}

/* The time that a target gets to load what the script is waiting for, before that is said. */
static const uint64_t start_up_ns = 5 * NS_PER_SECOND;

struct reminder {
    const struct session *session;
    const struct notifier *notifier;
    bool is_given;
};

static bool remind_of_awaited(void *context, struct error *error)
{
    struct reminder *reminder = context;
    const struct error *refusal;

    (void)error;
    for (size_t i = 0; !reminder->is_given && (refusal = session_awaited(reminder->session, i));
         i++)
        notice(reminder->notifier, "%s yet: waiting for more code to be loaded. %s",
               refusal->message, refusal->fix);
    reminder->is_given = true;
    return true;
}

/* A description that never came to match is the error that it would have been at the start. */
static bool check_awaited(const struct session *session, struct error *error)
{
    const struct error *refusal = session_awaited(session, 0);

    if (refusal)
        *error = *refusal;
    return !refusal;
}

static bool trace(struct request *request, struct session *session, struct error *error)
{
    struct reminder reminder = {session, request->session.notifier};
    struct session_hooks hooks = {&reminder, .interval_ns = start_up_ns,
                                  .interval = remind_of_awaited};
    struct error later;

    if (!session_has_clauses(session)) {
        error_set(error, "no probes specified");
        return error_fix(error, "A script needs a clause, as in BEGIN { exit(0); }");
    }
    if (!session_start(session, &hooks, error))
        return false;
    if (!session_options(session)->style.is_quiet)
        announce_matches(request, session);

    bool has_run = session_run(session, error);

    return session_print_aggregations(session, has_run ? error : &later) && has_run &&
           check_awaited(session, error);
}

static bool carry_out(struct request *request, struct session *session, struct error *error)
{
    if (!compile(request, session, error))
        return false;
    if (request->lists)
        return session_list_probes(session, request->is_verbose, error);
    for (size_t i = 0; i < request->sources.count && request->is_verbose; i++)
        session_report_stability(session, i, name_source(request, i, ""));
    return request->only_compiles || trace(request, session, error);
}

static int run(struct request *request)
{
    struct error error;

    request->session.is_listing = request->lists || request->only_compiles;

    struct session *session = session_open(&request->session, &error);
    bool succeeded = session && carry_out(request, session, &error);
    bool shows_tag = session && session_options(session)->shows_error_tags;
    int status = succeeded ? session_exit_status(session) : STATUS_FAILURE;

    session_close(session);
    if (!succeeded)
        console_error(request->program, &error, shows_tag);
    return status;
}

/* Linux hands over all that follows the interpreter on a #! line as one word: "-q -s". */
static char *const *split_interpreter_word(struct arena *arena, char *const *words)
{
    VECTOR(char *) split = {0};
    char *rest = NULL;

    if (!words[0] || !words[1] || words[0][0] != '-' || !strstr(words[0], " -") ||
        !string_ends_with(words[0], "s"))
        return words;
    for (char *word = strtok_r(arena_string(arena, words[0]), " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest))
        vector_push_in(arena, &split, word);
    do
        vector_push_in(arena, &split, *++words);
    while (*words);
    return split.items;
}

static bool has_script_file(const struct arguments *arguments)
{
    vector_for_each(argument, &arguments->in_order)
        if (argument->option->letter == 's')
            return true;
    return false;
}

int run_dtrace(const char *program, char *const *words)
{
    struct notifier notifier = console_notifier(program);
    struct request request = {
        .program = program,
        .session = {.notifier = &notifier, .appends_output = true, .tells_exits = true},
    };
    struct arguments *arguments = &request.arguments;
    struct option_table tables[] = {
        {options, &request},
        {tracing_options, &request.session},
        {output_options, &request.session},
    };
    struct error error;
    int status = STATUS_SUCCESS;
    bool is_valid = arguments_parse(arguments, split_interpreter_word(&arguments->arena, words),
                                    tables, COUNT_OF(tables), &error) &&
                    arguments_check_session(&request.session, &error);

    if (is_called_dtrace(program))
        vector_push_in(&arguments->arena, &request.session.options, "libccalls");
    /* With a script, -h asks DTrace for a header. */
    if (is_valid && arguments->wants_help && has_script_file(arguments))
        is_valid = refuse_letter('h', &error);
    if (!words[0] || (is_valid && arguments->wants_help)) {
        print_help(program, tables, COUNT_OF(tables), words[0] ? stdout : stderr);
        status = words[0] ? STATUS_SUCCESS : STATUS_USAGE;
    } else if (!is_valid || !understand(&request, &error)) {
        if (!error.fix[0])
            error_fix(&error, "See '%s --help'.", program);
        console_error(program, &error, false);
        status = STATUS_USAGE;
    } else if (request.shows_version) {
        printf("%ssonde %s\n", is_called_dtrace(program) ? "dtrace: " : "", SONDE_VERSION);
    } else {
        status = run(&request);
    }
    arena_close(&arguments->arena);
    return status;
}
