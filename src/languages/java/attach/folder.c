/* Every name is opened relative to a descriptor, so that no link can lead sonde elsewhere. */
#include "languages/java/attach/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "languages/java/abi/protocol.h"

static const char *const parents[] = {"/tmp", "/var/tmp", "/dev/shm"};

/* libc's functions would change every thread of sonde. */
static bool set_thread_identity(uid_t uid, gid_t gid, bool is_dropping)
{
    if (is_dropping)
        return syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0;
    return syscall(SYS_setresuid, -1, uid, -1) == 0 && syscall(SYS_setresgid, -1, gid, -1) == 0;
}

bool jvm_assume_user(const struct process *process, struct user_identity *own, struct error *error)
{
    *own = (struct user_identity){geteuid(), getegid(), prctl(PR_GET_DUMPABLE) == 1};
    if (set_thread_identity(process->uid, process->gid, true))
        return true;
    error_set_errno(error, "cannot act as user %u, who runs process %d", process->uid,
                    process->pid);
    jvm_resume_identity(own);
    return error_fix(error, "Run sonde as root, or give it CAP_SETUID and CAP_SETGID.");
}

void jvm_resume_identity(const struct user_identity *own)
{
    int number = errno;

    set_thread_identity(own->uid, own->gid, false);
    if (own->was_dumpable)
        prctl(PR_SET_DUMPABLE, 1);
    errno = number;
}

bool jvm_is_peer(const struct process *process, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == process->pid;
}

/* Root, the process's user, or whoever owns its root directory, as a container's root does. */
static bool is_trusted_owner(const struct process *process, uid_t owner)
{
    struct stat root;

    return owner == 0 || owner == process->uid ||
           (fstat(process->root_fd, &root) == 0 && owner == root.st_uid);
}

/* A folder's owner could swap what is loaded, and so could all who write it unless it is sticky. */
static bool may_hold_code(const struct process *process, int parent_fd)
{
    struct statvfs system;
    struct stat status;

    return fstatvfs(parent_fd, &system) == 0 && !(system.f_flag & ST_NOEXEC) &&
           fstat(parent_fd, &status) == 0 && is_trusted_owner(process, status.st_uid) &&
           (status.st_mode & S_ISVTX || !(status.st_mode & (S_IWGRP | S_IWOTH)));
}

static bool listen_in(struct jvm_folder *folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" JAVA_SOCKET_FILE,
             folder->fd);
    folder->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return folder->listener >= 0 &&
           bind(folder->listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
           listen(folder->listener, 4) == 0;
}

/* As the process's user. False with errno set. */
static bool populate(struct jvm_folder *folder)
{
    const char *name = string_basename(folder->path);
    struct stat status;

    if (mkdirat(folder->parent_fd, name, S_IRWXU) != 0)
        return false;
    folder->fd = openat(folder->parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->fd < 0 || fstat(folder->fd, &status) != 0)
        return false;
    errno = EPERM;
    return status.st_uid == folder->process->uid && listen_in(folder);
}

static bool open_under(struct jvm_folder *folder, const char *parent, bool holds_agent,
                       struct error *error)
{
    uint64_t random = 0;
    struct user_identity own;

    folder->parent_fd = process_open_file(folder->process, parent, O_PATH | O_DIRECTORY, 0);
    if (folder->parent_fd < 0 || getrandom(&random, sizeof(random), 0) < 0)
        return error_set_errno(error, "%s", parent);
    if (holds_agent && !may_hold_code(folder->process, folder->parent_fd))
        return error_set(error, "%s may not hold code", parent);
    snprintf(folder->path, sizeof(folder->path), "%s/sonde-%016" PRIx64, parent, random);
    if (!jvm_assume_user(folder->process, &own, error))
        return false;

    bool is_made = populate(folder);

    jvm_resume_identity(&own);
    return is_made || error_set_errno(error, "%s", parent);
}

bool jvm_folder_open(struct jvm_folder *folder, const struct process *process, bool holds_agent,
                     struct error *error)
{
    struct text reasons = {0};
    struct user_identity own;

    /* Without that right every folder would fail, and be blamed. */
    *folder = (struct jvm_folder){.parent_fd = -1, .fd = -1, .listener = -1};
    if (!jvm_assume_user(process, &own, error))
        return false;
    jvm_resume_identity(&own);
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        *folder = (struct jvm_folder){process, .parent_fd = -1, .fd = -1, .listener = -1};
        if (open_under(folder, parents[i], holds_agent, error))
            break;
        text_printf(&reasons, "\n  %s", error->message);
        jvm_folder_close(folder);
    }
    if (!folder->process) {
        error_set(error, "process %d has no folder for the socket of the Java agent:%s",
                  process->pid, text_string(&reasons));
        error_fix(error, "Give it one of these that its user can write.");
    }
    text_close(&reasons);
    return folder->process != NULL;
}

int jvm_folder_add_agent(struct jvm_folder *folder, const void *bytes, size_t size,
                         struct error *error)
{
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    struct user_identity own;
    int readable = -1;

    if (!jvm_assume_user(folder->process, &own, error))
        return -1;

    int fd = openat(folder->fd, JAVA_AGENT_FILE, O_WRONLY | O_CREAT | O_EXCL | flags, S_IRUSR);

    if (fd >= 0 && file_write_all(fd, bytes, size))
        readable = openat(folder->fd, JAVA_AGENT_FILE, O_RDONLY | flags);
    if (readable < 0)
        error_set_errno(error, "cannot write the Java agent to %s", folder->path);
    jvm_resume_identity(&own);
    file_close(&fd);
    return readable;
}

int jvm_folder_accept(struct jvm_folder *folder)
{
    int fd;

    while ((fd = accept4(folder->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0 &&
           !jvm_is_peer(folder->process, fd))
        close(fd);
    return fd;
}

void jvm_folder_close(struct jvm_folder *folder)
{
    struct user_identity own;
    struct error ignored;

    if (!folder->process)
        return;
    if (folder->path[0] != '\0' && jvm_assume_user(folder->process, &own, &ignored)) {
        unlinkat(folder->fd, JAVA_AGENT_FILE, 0);
        unlinkat(folder->fd, JAVA_SOCKET_FILE, 0);
        unlinkat(folder->parent_fd, string_basename(folder->path), AT_REMOVEDIR);
        jvm_resume_identity(&own);
    }
    file_close(&folder->listener);
    file_close(&folder->fd);
    file_close(&folder->parent_fd);
    *folder = (struct jvm_folder){0};
}
