/* Turns what follows -c into a program's path and its words, and tells how it ended. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "inject/launch.h"

static const char spaces[] = " \t\r\n";

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool check_path(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return error_set_errno(error, "failed to execute %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, "failed to execute %s: it is not a regular file", path);
    if (access(path, X_OK) != 0) {
        error_set_errno(error, "failed to execute %s", path);
        return error_fix(error, "make it executable with chmod +x, or name its interpreter first");
    }
    return true;
}

static const char *search_path(struct arena *arena, const char *name)
{
    const char *folder = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";

    for (;;) {
        int length = strcspn(folder, ":");
        const char *path = length ? arena_format(arena, "%.*s/%s", length, folder, name)
                                  : arena_format(arena, "./%s", name);

        if (is_program(path))
            return path;
        if (folder[length] == '\0')
            return NULL;
        folder += length + 1;
    }
}

static bool find_program(struct launch_command *command, struct error *error)
{
    const char *name = command->words.items[0] ?: "";

    if (*name == '\0') {
        error_set(error, "the command to run is empty");
        return error_fix(error, "name a program, as in -c 'php test.php'");
    }
    if (strchr(name, '/')) {
        command->path = name;
        return check_path(name, error);
    }
    command->path = search_path(&command->arena, name);
    if (command->path)
        return true;
    errno = ENOENT;
    error_set_errno(error, "failed to execute %s", name);
    if (is_program(name))
        return error_fix(error, "it is not in PATH; write ./%s for the one in this folder", name);
    if (strchr(name, '='))
        return error_fix(error, "no shell runs the command; set %s before sonde instead", name);
    return error_fix(error, "it is not in PATH; install it, or give its full path");
}

/* Returns what follows the word, or NULL if a quote is not closed. */
static const char *read_word(const char *at, struct text *word)
{
    char quote = '\0';

    for (; *at && (quote || !strchr(spaces, *at)); at++) {
        if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            text_append_char(word, *++at);
        else if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else
            text_append_char(word, *at);
    }
    return quote ? NULL : at;
}

bool launch_command_parse(struct launch_command *command, const char *line, struct error *error)
{
    struct text word = {0};
    const char *at = line;

    while (at && *(at += strspn(at, spaces))) {
        text_truncate(&word, 0);
        at = read_word(at, &word);
        vector_push_in(&command->arena, &command->words,
                       arena_string(&command->arena, text_string(&word)));
    }
    vector_push_in(&command->arena, &command->words, NULL);
    text_close(&word);
    if (!at)
        return error_set(error, "a quote is not closed in the command: %s", line);
    return find_program(command, error);
}

void launch_command_close(struct launch_command *command)
{
    arena_close(&command->arena);
    *command = (struct launch_command){0};
}

void launch_report_death(const struct notifier *notifier, pid_t pid, int wait_status)
{
    int number = WTERMSIG(wait_status);

    if (WIFSIGNALED(wait_status))
        notice(notifier, "pid %d was killed by SIG%s (%s%s)", pid, sigabbrev_np(number) ?: "RT",
               strsignal(number), WCOREDUMP(wait_status) ? ", core dumped" : "");
}
