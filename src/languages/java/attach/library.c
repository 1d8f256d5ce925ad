/*
 * A file needs no ptrace, so it comes first. Where no folder may hold code, as in many containers,
 * the process is stopped for a moment to make a memory file. Either stays open in the JVM.
 */
#include "languages/java/attach/library.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/blob.h"
#include "base/file.h"
#include "inject/remote.h"
#include "languages/java/abi/protocol.h"

extern const struct blob embedded_agent_java;

/* Opens one of the process's descriptors, if it is this build's agent. */
static int open_if_agent(int descriptors, const char *name)
{
    char path[PATH_MAX] = "";
    struct text content = {0};
    struct stat status;
    int fd = -1;

    if (readlinkat(descriptors, name, path, sizeof(path) - 1) < 0 || !strstr(path, JAVA_AGENT_FILE))
        return -1;

    int place = openat(descriptors, name, O_PATH | O_CLOEXEC);

    snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
    if (fstat(place, &status) == 0 && S_ISREG(status.st_mode) &&
        (size_t)status.st_size == embedded_agent_java.size)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 &&
        !(file_read_descriptor(fd, &content) && content.length == embedded_agent_java.size &&
          memcmp(content.bytes, embedded_agent_java.data, content.length) == 0))
        file_close(&fd);
    text_close(&content);
    file_close(&place);
    return fd;
}

static bool find_loaded(struct jvm_library *library, const struct process *process)
{
    char path[sizeof(process->directory) + sizeof("/fd")];
    const struct dirent *entry;

    snprintf(path, sizeof(path), "%s/fd", process->directory);

    DIR *descriptors = opendir(path);

    if (!descriptors)
        return false;
    while (library->fd < 0 && (entry = readdir(descriptors))) {
        library->fd = open_if_agent(dirfd(descriptors), entry->d_name);
        snprintf(library->path, sizeof(library->path), "/proc/self/fd/%.16s", entry->d_name);
    }
    closedir(descriptors);
    return library->fd >= 0;
}

static bool place_in_folder(struct jvm_library *library, struct jvm_folder *folder,
                            struct process *process, struct error *error)
{
    if (!jvm_folder_open(folder, process, true, error))
        return false;
    snprintf(library->path, sizeof(library->path), "%s/" JAVA_AGENT_FILE, folder->path);
    library->fd =
        jvm_folder_add_agent(folder, embedded_agent_java.data, embedded_agent_java.size, error);
    if (library->fd < 0)
        jvm_folder_close(folder);
    return library->fd >= 0;
}

/* A copy of the process's descriptor has only its rights, whatever it has put at that number. */
static bool fill_memory_file(struct jvm_library *library, const struct process *process, int number,
                             struct error *error)
{
    library->fd = process_copy_descriptor(process, number);
    snprintf(library->path, sizeof(library->path), "/proc/self/fd/%d", number);

    bool is_filled =
        library->fd >= 0 && fcntl(library->fd, F_GET_SEALS) >= 0 &&
        file_write_all(library->fd, embedded_agent_java.data, embedded_agent_java.size);

    if (!is_filled)
        error_set_errno(error, "cannot pass the Java agent to process %d", process->pid);
    return is_filled;
}

static bool place_in_memory(struct jvm_library *library, struct process *process,
                            struct error *error)
{
    struct stopped stopped = {0};
    uint64_t name = stopped_open(&stopped, process, error) ? remote_scratch(&stopped, error) : 0;
    uint64_t number;
    bool is_made = name &&
                   stopped_write(&stopped, name, JAVA_AGENT_FILE, sizeof(JAVA_AGENT_FILE), error) &&
                   REMOTE_SYSTEM_CALL(&stopped, memfd_create, &number, error, name, MFD_CLOEXEC);

    stopped_close(&stopped);
    if (is_made)
        return fill_memory_file(library, process, (int)number, error);
    error_prefix(error, "process %d has no folder that may hold code", process->pid);
    return error_fix(error, "Give it a /tmp of root's with mode 1777 that is not mounted noexec.");
}

static bool find_sites(struct jvm_library *library, struct error *error)
{
    struct elf_file *elf =
        elf_open_image(embedded_agent_java.data, embedded_agent_java.size, JAVA_AGENT_FILE, error);

    if (!elf)
        return false;
    elf_address_to_offset(elf, elf_find_export(elf, "sonde_java_sites")->address,
                          &library->sites_offset);
    elf_close(elf);
    snprintf(library->attach_path, sizeof(library->attach_path), "/proc/self/fd/%d", library->fd);
    return true;
}

bool jvm_library_open(struct jvm_library *library, struct jvm_folder *folder,
                      struct process *process, struct error *error)
{
    *library = (struct jvm_library){.fd = -1};

    bool is_loaded = find_loaded(library, process);

    if (!is_loaded && place_in_folder(library, folder, process, error))
        return find_sites(library, error);
    return jvm_folder_open(folder, process, false, error) &&
           (is_loaded || place_in_memory(library, process, error)) && find_sites(library, error);
}
