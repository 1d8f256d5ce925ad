/* Chooses between a ready command and DTrace's command line. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/console.h"
#include "cli/front_ends.h"
#include "elf/elf.h"
#include "inject/inherited.h"

static void on_exhaustion(size_t wanted)
{
    fprintf(stderr, "%s: out of memory, wanting %zu bytes\n", program_invocation_short_name,
            wanted);
    _exit(STATUS_FAILURE);
}

/* A standard stream that is closed would give its number to a map, or to a target's memory. */
static void fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

int main(int count, char **words)
{
    if (count < 1)
        return STATUS_USAGE;

    const char *program = string_basename(words[0]);

    inherited_signals_save();
    fill_standard_streams();
    memory_on_exhaustion(on_exhaustion);
    elf_set_notifier(console_notifier(program));
    for (size_t i = 0; commands[i] && count > 1 && !is_called_dtrace(program); i++)
        if (string_equals(words[1], commands[i]->name))
            return run_command(program, commands[i], words + 2);
    return run_dtrace(program, words + 1);
}
