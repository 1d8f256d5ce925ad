/* The command line of a ready command. */
#include <stdio.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/front_ends.h"

static void print_help(const char *program, const struct command *command,
                       const struct option_table *tables, size_t table_count)
{
    struct text help = {0};

    text_printf(&help, "usage: %s %s [OPTIONS]%s%s\n\n%s\n\noptions:\n", program, command->name,
                command->operands ? " " : "", command->operands ? command->operands : "",
                command->summary);
    arguments_describe(tables, table_count, &help);
    if (command->details)
        text_printf(&help, "\n%s", command->details);
    fputs(help.bytes, stdout);
    text_close(&help);
}

int run_command(const char *program, const struct command *command, char *const *words)
{
    struct notifier notifier = console_notifier(program);
    struct arguments arguments = {0};
    struct error output_error = {0};
    struct invocation invocation = {
        .session = {.notifier = &notifier, .output_error = &output_error},
        .settings = arena_alloc(&arguments.arena, command->settings_size),
    };
    struct option_table tables[] = {
        {command->options, invocation.settings},
        {command->traces ? tracing_options : NULL, &invocation.session},
        {output_options, &invocation.session},
    };
    struct error error;

    if (command->defaults)
        memcpy(invocation.settings, command->defaults, command->settings_size);

    bool succeeded = arguments_parse(&arguments, words, tables, COUNT_OF(tables), &error) &&
                     arguments_check_session(&invocation.session, &error);

    invocation.operands = arguments.operands;
    if (!succeeded)
        invocation.status = STATUS_USAGE;
    else if (arguments.wants_help)
        print_help(program, command, tables, COUNT_OF(tables));
    else if (!command->operands && arguments.operands.count > 0)
        succeeded = command_misused(&invocation, &error, "unexpected word '%s'",
                                    arguments.operands.items[0]);
    else
        succeeded = command->run(&invocation, &error);

    if (succeeded && output_error.message[0]) {
        succeeded = false;
        error = output_error;
    }
    if (!succeeded && invocation.status == STATUS_USAGE && !error.fix[0])
        error_fix(&error, "See '%s %s --help'.", program, command->name);
    if (!succeeded)
        console_error(program, &error, false);
    arena_close(&arguments.arena);
    return succeeded || invocation.status ? invocation.status : STATUS_FAILURE;
}
