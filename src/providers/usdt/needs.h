/* What a runtime's USDT probe needs before it can fire, besides its own uprobe and semaphore. */
#pragma once

#include "abi/languages.h"
#include "process/process.h"
#include "providers/usdt/notes.h"

struct note_needs {
    const char *semaphore_of; /* the name of another note in the file, or NULL */
    const char *start_option; /* one that the process was started without, or NULL */
};

/* Leaves `out` alone if the note is not one of the language's, or needs nothing. */
#define DECLARE_NOTE_NEEDS(name, NAME) \
    void name##_note_needs(const struct module *, const struct usdt_note *, struct note_needs *out);
FOR_EACH_LANGUAGE_WITH_NOTES(DECLARE_NOTE_NEEDS)
