/* See image.h. */
#include "process/image.h"

#include "base/procfs.h"

bool process_image_read(const char *directory, struct process_image *image, pid_t *parent)
{
    struct procfs_stat stat = procfs_stat(directory);

    *image = (struct process_image){stat.columns[STAT_START_CODE], stat.columns[STAT_START_STACK]};
    *parent = (pid_t)stat.columns[STAT_PARENT];
    return image->start_stack != 0;
}
