/* See image.h. */
#include "process/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

bool process_image_read(const char *directory, struct process_image *image, pid_t *parent)
{
    enum {
        STATE = 3,
        PARENT = 4,
        START_CODE = 26,
        START_STACK = 28
    }; /* as proc(5) counts */
    unsigned long long fields[START_STACK + 1] = {0};
    char path[64];
    struct text status = {0};
    struct error ignored;

    snprintf(path, sizeof(path), "%s/stat", directory);

    const char *at = file_read(path, &status, &ignored) ? strrchr(text_string(&status), ')') : NULL;

    for (int field = STATE; at && field <= START_STACK && (at = strchr(at, ' ')); field++)
        fields[field] = strtoull(++at, NULL, 10);
    text_close(&status);
    *image = (struct process_image){fields[START_CODE], fields[START_STACK]};
    *parent = (pid_t)fields[PARENT];
    return image->start_stack != 0;
}
