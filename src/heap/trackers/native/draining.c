/* What the thread that drains a sensor's ring does, and how it calls for the main one. */
#include <sys/eventfd.h>

#include "heap/trackers/native/family.h"

static size_t drain(void *context, bool *expects_more)
{
    struct family *family = context;
    size_t count = family->sensor->drain(family->sensing);

    *expects_more = family->is_loading;
    family->is_loading = false;
    return count;
}

void family_wake(struct family *family)
{
    eventfd_write(family->wake_fd, 1);
}

void family_note_load(struct family *family, struct family_member *member)
{
    member->has_loaded = true;
    family->is_loading = true;
    family_wake(family);
}

void family_start_draining(struct family *family)
{
    family->drainer = (struct drainer){&family->lock, drain, family};
    drainer_start(&family->drainer);
}

void family_stop_draining(struct family *family)
{
    drainer_stop(&family->drainer);
}
