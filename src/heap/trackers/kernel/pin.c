/* --pin and --unpin: the kernel tracker outlives sonde as files of the BPF file system. */
#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "abi/heap/kernel_tables.h"
#include "base/file.h"
#include "heap/trackers/kernel/programs.h"
#include "heap/trackers/trackers.h"

#define BPF_FILE_SYSTEM "/sys/fs/bpf"
#define PIN_FOLDER BPF_FILE_SYSTEM "/memleak"
#define TOTALS_PATH PIN_FOLDER "/memleak_map"

/* Other tools may have a folder of that name, so all our other files start with this. */
#define OWN_PREFIX "sonde_"
#define LOSSES_PATH PIN_FOLDER "/" OWN_PREFIX "losses"

static bool mount_file_system(const struct notifier *notifier, struct error *error)
{
    struct statfs mounted;

    if (statfs(BPF_FILE_SYSTEM, &mounted) == 0 && mounted.f_type == BPF_FS_MAGIC)
        return true;
    if (mount("bpf", BPF_FILE_SYSTEM, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") != 0) {
        error_set_errno(error, "can't mount the BPF file system at " BPF_FILE_SYSTEM);
        return error_fix(error, "As root, run: mount -t bpf bpf " BPF_FILE_SYSTEM);
    }
    notice(notifier, "mounted the BPF file system at " BPF_FILE_SYSTEM);
    return true;
}

static bool pin(int fd, const char *path, struct error *error)
{
    return bpf_obj_pin(fd, path) == 0 || error_set_errno(error, "can't pin %s", path);
}

static bool pin_all(const struct kernel_programs *programs, struct error *error)
{
    if (!pin(kernel_programs_map(programs, "losses"), LOSSES_PATH, error))
        return false;
    vector_for_each(link, &programs->links) {
        char path[256];

        snprintf(path, sizeof(path), PIN_FOLDER "/" OWN_PREFIX "%s", link->name);
        if (!pin(bpf_link__fd(link->link), path, error))
            return false;
    }
    return pin(kernel_programs_map(programs, "memleak_map"), TOTALS_PATH, error);
}

static bool remove_pins(struct error *error)
{
    DIR *folder = opendir(PIN_FOLDER);
    bool ok = folder && (unlink(TOTALS_PATH) == 0 || errno == ENOENT);

    for (struct dirent *entry; ok && (entry = readdir(folder));)
        if (string_starts_with(entry->d_name, OWN_PREFIX))
            ok = unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    ok = (ok && rmdir(PIN_FOLDER) == 0) || error_set_errno(error, "can't remove " PIN_FOLDER);
    if (folder)
        closedir(folder);
    return ok;
}

static bool make_folder(struct error *error)
{
    if (mkdir(PIN_FOLDER, 0700) == 0)
        return true;
    if (errno != EEXIST)
        return error_set_errno(error, "can't create " PIN_FOLDER);
    error_set(error, "a tracker is already pinned at " PIN_FOLDER);
    return error_fix(error, "Remove it first: sonde leaks --kernel --unpin");
}

bool kernel_tracker_pin(const struct leaks_options *options, const struct notifier *notifier,
                        struct error *error)
{
    struct kernel_symbols *symbols = kernel_symbols_open();
    struct kernel_programs programs = {0};
    bool has_folder = kernel_programs_open(&programs, options, symbols, error) &&
                      mount_file_system(notifier, error) && make_folder(error);
    bool ok = has_folder && pin_all(&programs, error);

    if (ok)
        notice(notifier, "the tracker stays in the kernel until --unpin; for bytes by pid, run: "
                         "bpftool map dump pinned " TOTALS_PATH);
    else if (has_folder)
        remove_pins(&(struct error){0});
    kernel_programs_close(&programs);
    kernel_symbols_close(symbols);
    return ok;
}

bool kernel_tracker_unpin(const struct notifier *notifier, struct error *error)
{
    struct kernel_losses losses = {0};
    int losses_fd = bpf_obj_get(LOSSES_PATH);

    if (losses_fd < 0 && errno != ENOENT)
        return error_set_errno(error, "can't open " LOSSES_PATH);
    if (losses_fd < 0)
        return error_set(error, "no tracker of sonde's is pinned at " PIN_FOLDER);
    bpf_map_lookup_elem(losses_fd, &(uint32_t){0}, &losses);
    file_close(&losses_fd);
    if (losses.allocations)
        notice(notifier, "%llu allocations were not recorded, as a table was full",
               losses.allocations);
    return remove_pins(error);
}
