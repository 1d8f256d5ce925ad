/*
 * The kernel releases a liveness futex when the thread that holds it as a robust futex ends.
 * glibc's robust mutexes keep pointers beside the word, where a target could redirect them. So each
 * liveness futex has a thread that does nothing else, and whose list of robust futexes is in
 * private memory.
 */
#include "inject/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/liveness.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"
#include "inject/mapping.h"
#include "inject/room.h"

struct liveness_holder {
    struct liveness *liveness;
    struct robust_list_head list;
    struct robust_list entry;
    pthread_t thread;
    sem_t is_holding;
    sem_t must_let_go;
    int error_number;
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *hold_liveness_futex(void *argument)
{
    struct liveness_holder *holder = argument;

    holder->entry.next = &holder->list.list;
    holder->list.list.next = &holder->entry;
    holder->list.futex_offset = (intptr_t)&holder->liveness->word - (intptr_t)&holder->entry;
    if (syscall(SYS_set_robust_list, &holder->list, sizeof(holder->list)) == 0)
        holder->liveness->word = gettid();
    else
        holder->error_number = errno;
    sem_post(&holder->is_holding);
    await(&holder->must_let_go);
    return NULL;
}

static bool start_holder(struct shared *shared)
{
    struct liveness_holder *holder = memory_alloc(sizeof(*holder));

    holder->liveness = shared->memory;
    holder->liveness->sonde_pid = getpid();
    sem_init(&holder->is_holding, 0, 0);
    sem_init(&holder->must_let_go, 0, 0);

    int status = thread_start(&holder->thread, hold_liveness_futex, holder) ? 0 : errno;

    if (status == 0) {
        await(&holder->is_holding);
        status = holder->error_number;
        shared->holder = holder;
    } else {
        free(holder);
    }
    errno = status;
    return status == 0;
}

bool shared_open(struct shared *shared, const char *name, size_t size, enum shared_access access,
                 struct error *error)
{
    int seals = F_SEAL_SEAL | (access == SHARED_READ_ONLY ? F_SEAL_FUTURE_WRITE : 0);

    *shared = (struct shared){.size = ALIGN_UP(size, (size_t)getpagesize()), .access = access};
    shared->fd = mapping_create_file(name, shared->size, error);
    if (shared->fd >= 0) {
        void *memory = mmap(NULL, shared->size, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, 0);

        shared->memory = memory == MAP_FAILED ? NULL : memory;
        if (shared->memory && fcntl(shared->fd, F_ADD_SEALS, seals) == 0 && start_holder(shared))
            return true;
        error_set_errno(error, "can't set up memory to share with the target");
    }
    shared_close(shared);
    return false;
}

bool shared_map(const struct shared *shared, struct stopped *stopped, uint64_t *address,
                struct error *error)
{
    return shared_map_start(shared, shared->size, stopped, address, error);
}

bool shared_map_start(const struct shared *shared, size_t size, struct stopped *stopped,
                      uint64_t *address, struct error *error)
{
    struct mapping_part part = {
        .size = size,
        .protection = shared->access == SHARED_WRITABLE ? PROT_READ | PROT_WRITE : PROT_READ,
        .is_shared = true,
    };

    if (!mapping_add(stopped, shared->fd, &part, 1, error))
        return false;
    *address = part.address;
    room_unlock(stopped, part.address, part.size);
    return true;
}

void shared_close(struct shared *shared)
{
    struct liveness_holder *holder = shared->holder;

    if (holder) {
        sem_post(&holder->must_let_go);
        pthread_join(holder->thread, NULL);
        free(holder);
    }
    if (shared->memory)
        munmap(shared->memory, shared->size);
    if (shared->size > 0)
        file_close(&shared->fd);
    *shared = (struct shared){0};
}

bool shared_is_abandoned(const struct stopped *stopped, uint64_t address)
{
    struct liveness liveness;
    struct error ignored;

    return stopped_read(stopped, address, &liveness, sizeof(liveness), &ignored) &&
           sonde_has_gone(&liveness);
}
