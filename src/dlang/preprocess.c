/* Runs the system's C preprocessor over a script, for -C. */
#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "dlang/front_end.h"

enum {
    STREAM_COUNT = 3, /* input, output and errors, each in a file in memory */
    MOST_DATA_BYTES = 512 << 20,
};

/* `linux` and `unix` would otherwise turn into 1 inside probe descriptions. */
static const char *const fixed_arguments[] = {
    "-xc",
    "-w",
    "-fno-diagnostics-show-caret",
    "-Ulinux",
    "-Uunix",
    "-D__SUNW_D=1",
    "-D__SUNW_D_64=1",
    "-D__SUNW_D_VERSION=0x02000000",
    "-D__sonde=1",
};

static char *const *command_for(struct script *script, const struct source *source)
{
    struct front_end *front = script->front_end;
    struct arena *arena = &script->arena;
    size_t directory_length = string_basename(source->name) - source->name;
    struct strings words = {0};

    vector_push_in(arena, &words, front->cpp_path ? front->cpp_path : "cpp");
    for (size_t i = 0; i < COUNT_OF(fixed_arguments); i++)
        vector_push_in(arena, &words, fixed_arguments[i]);
    if (front->lists_headers)
        vector_push_in(arena, &words, "-H");
    if (front->is_before_iso_c) {
        vector_push_in(arena, &words, "-U__STDC__");
        vector_push_in(arena, &words, "-w"); /* cpp warns of that */
    }
    if (directory_length) {
        vector_push_in(arena, &words, "-iquote");
        vector_push_in(arena, &words, arena_substring(arena, source->name, directory_length));
    }
    vector_for_each(word, &front->cpp_arguments)
        vector_push_in(arena, &words, *word);
    vector_push_in(arena, &words, "-");
    vector_push_in(arena, &words, NULL);
    return (char *const *)words.items;
}

static bool write_input(int fd, const struct source *source)
{
    struct text text = {0};

    text_printf(&text, "#line 1 \"");
    for (const char *at = source->name; *at; at++)
        text_printf(&text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at == '\n' ? ' ' : *at);
    text_printf(&text, "\"\n%s\n", source->text);

    bool ok = file_write_all(fd, text.bytes, text.length) && lseek(fd, 0, SEEK_SET) == 0;

    text_close(&text);
    return ok;
}

static bool run(char *const *command, const int *streams, int stream_count, int *status,
                struct error *error)
{
    posix_spawn_file_actions_t actions;
    struct rlimit own;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < stream_count; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);

    /* A header or a macro can be without end. posix_spawn has no way to limit the child alone. */
    getrlimit(RLIMIT_DATA, &own);
    setrlimit(RLIMIT_DATA, &(struct rlimit){MIN(own.rlim_cur, MOST_DATA_BYTES), own.rlim_max});

    int failure = posix_spawnp(&child, command[0], &actions, NULL, command, environ);

    setrlimit(RLIMIT_DATA, &own);
    posix_spawn_file_actions_destroy(&actions);
    if (failure) {
        errno = failure;
        error_set_errno(error, "cannot run the C preprocessor %s", command[0]);
        return error_fix(error, "install the package cpp, or name one with -x cpppath=PATH");
    }
    while (waitpid(child, status, 0) < 0) {
        if (errno != EINTR)
            return error_set_errno(error, "cannot wait for %s", command[0]);
    }
    return true;
}

static struct source *collect(struct script *script, const struct source *source,
                              const int *streams, int status, struct error *error)
{
    int fd = streams[status == 0 ? STDOUT_FILENO : STDERR_FILENO];
    struct source *result = NULL;
    struct text text = {0};

    if (lseek(fd, 0, SEEK_SET) != 0 || !file_read_descriptor(fd, &text)) {
        error_set_errno(error, "cannot read what the C preprocessor wrote");
    } else if (status == 0) {
        result = source_clean(&script->arena, source->name, text_string(&text), text.length, error);
    } else {
        if (string_ends_with(text_string(&text), "\n"))
            text_truncate(&text, text.length - 1);
        error_set(error, "the C preprocessor refused %s", source->name);
        error_fix(error, "%s", text_string(&text));
    }
    text_close(&text);
    return result;
}

struct source *preprocess(struct script *script, const struct source *source, struct error *error)
{
    struct source *result = NULL;
    int streams[STREAM_COUNT];
    /* cpp lists the headers on its standard error, which must then be the user's. */
    int captured = script->front_end->lists_headers ? STDERR_FILENO : STREAM_COUNT;
    bool ok = true;
    int status = 0;

    for (int i = 0; i < STREAM_COUNT; i++) {
        streams[i] = memfd_create("cpp", MFD_CLOEXEC);
        ok = ok && streams[i] >= 0;
    }
    if (!ok || !write_input(streams[STDIN_FILENO], source))
        error_set_errno(error, "cannot pass %s to the C preprocessor", source->name);
    else if (run(command_for(script, source), streams, captured, &status, error))
        result = collect(script, source, streams, status, error);
    for (int i = 0; i < STREAM_COUNT; i++)
        file_close(&streams[i]);
    if (result)
        result->is_preprocessed = true;
    return result;
}
