/* Finds out how this kernel treats a probed instruction, by probing one in sonde's own memory. */
#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/probe_samples.h"
#include "base/file.h"
#include "providers/uprobe/uprobe.h"

/* Facts about the kernel, which are remembered like its features. */
enum answer {
    ANSWER_UNKNOWN,
    ANSWER_NO,
    ANSWER_YES,
};

static int load_empty_program(void)
{
    static const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K},
        {.code = BPF_JMP | BPF_EXIT},
    };
    struct firing firing = uprobe_firing();
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = firing.attach_type);

    return bpf_prog_load(firing.program_type, NULL, "GPL", code, COUNT_OF(code), &options);
}

static bool try_file(int fd, uint64_t offset, bool (*check)(void))
{
    char path[32];
    struct uprobe_target target = {path, getpid()};
    struct uprobe_places places = {&(struct uprobe_place){offset}, 1};
    struct links links = {0};
    struct error error;
    int program = load_empty_program();
    bool works;

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    works = program >= 0 && uprobe_attach(&target, &places, program, NULL, &links, &error);
    /* The kernel rewrites an instruction when it is first hit. */
    for (int hit = 0; check && hit < 2; hit++)
        works = works && check();
    uprobe_close_in_background(&links);
    vector_close(&links);
    file_close(&program);
    return works;
}

/* The kernel only looks at an instruction that is mapped. */
static bool try_code(struct probe_check sample, bool runs_it)
{
    int fd = memfd_create("sonde-sample", MFD_CLOEXEC);
    void *mapping = MAP_FAILED;
    bool works;

    if (fd >= 0 && file_write_all(fd, sample.code, sample.size))
        mapping = mmap(NULL, sample.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    works = mapping != MAP_FAILED &&
            try_file(fd, sample.offset, runs_it ? (bool (*)(void))mapping : NULL);
    if (mapping != MAP_FAILED)
        munmap(mapping, sample.size);
    file_close(&fd);
    return works;
}

static bool try_once(enum answer *answer, struct probe_check sample, bool runs_it)
{
    if (*answer == ANSWER_UNKNOWN)
        *answer = try_code(sample, runs_it) ? ANSWER_YES : ANSWER_NO;
    return *answer == ANSWER_YES;
}

const struct code_bytes *uprobe_best_nop(void)
{
    static enum answer answer;
    struct probe_check nop = {breakpoint_fast_nop.bytes, sizeof(breakpoint_fast_nop.bytes)};

    return try_once(&answer, nop, false) ? &breakpoint_fast_nop : &breakpoint_portable_nop;
}

bool uprobe_keeps_red_zone(void)
{
    static enum answer answer;

    return try_once(&answer, probe_check_red_zone(), true);
}

bool uprobe_keeps_shadow_stack(void)
{
    static enum answer answer;

    return try_once(&answer, probe_check_shadow_stack(), true);
}
