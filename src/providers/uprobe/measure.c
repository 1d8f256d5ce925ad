/* Probes an empty function of our own with a program that has no clauses, and times its calls. */
#include "providers/uprobe/measure.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "providers/uprobe/uprobe.h"

enum {
    ROUNDS = 10,
    CALLS_PER_ROUND = 10,
};

static uint64_t quickest_call_ns(void *code)
{
    void (*function)(void) = code;
    uint64_t least_ns = UINT64_MAX;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = clock_now_ns();

        for (int call = 0; call < CALLS_PER_ROUND; call++)
            function();

        uint64_t round_ns = clock_now_ns() - start_ns;

        least_ns = MIN(least_ns, round_ns);
    }
    return least_ns / CALLS_PER_ROUND;
}

uint64_t uprobe_try_sample(struct probe_check sample, int program_fd, uint64_t (*run)(void *code))
{
    int fd = memfd_create("sonde-sample", MFD_CLOEXEC);
    char path[32];
    struct uprobe_target target = {path, getpid()};
    struct uprobe_places places = {&(struct uprobe_place){sample.offset}, 1};
    struct links links = {0};
    struct error ignored;
    void *code = MAP_FAILED;
    uint64_t result = 0;

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    /* The kernel only looks at an instruction that is mapped. */
    if (program_fd >= 0 && fd >= 0 && file_write_all(fd, sample.code, sample.size))
        code = mmap(NULL, sample.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (code != MAP_FAILED) {
        if (uprobe_attach(&target, &places, program_fd, NULL, &links, &ignored))
            result = run(code);
        uprobe_close_in_background(&links);
        munmap(code, sample.size);
    }
    vector_close(&links);
    file_close(&fd);
    return result;
}

static uint64_t measure(struct host *host, const struct code_bytes *sample)
{
    struct firing firing = uprobe_firing();
    struct error ignored;
    int program =
        host->load_hidden(host, arena_copy(host->arena, &firing, sizeof(firing)), &ignored);

    return uprobe_try_sample((struct probe_check){sample->bytes, sizeof(sample->bytes)}, program,
                             quickest_call_ns);
}

uint64_t uprobe_measure_ns(struct host *host, bool is_emulated)
{
    return measure(host, is_emulated ? &probe_sample_emulated : &probe_sample_stepped);
}

uint64_t uprobe_measure_nop_ns(struct host *host)
{
    struct code_bytes sample = *uprobe_best_nop();

    memcpy(sample.bytes + sample.size, probe_sample_emulated.bytes, probe_sample_emulated.size);
    return measure(host, &sample);
}
