/* See bpf_calls.h. */
#include "base/bpf_calls.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/file.h"

int load_trial_program(struct trial_program trial)
{
    struct bpf_insn code[8 * sizeof(trial.context_words) + 2];
    size_t length = 0;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = trial.attach_type,
                .attach_btf_id = trial.btf_id, .attach_btf_obj_fd = trial.btf_fd,
                .prog_flags = trial.sleeps ? BPF_F_SLEEPABLE : 0);

    for (int word = 0; trial.context_words >> word; word++)
        if (trial.context_words >> word & 1)
            code[length++] = (struct bpf_insn){
                .code = BPF_LDX | BPF_MEM | BPF_DW, .src_reg = BPF_REG_1, .off = word * 8};
    code[length++] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K};
    code[length++] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    return bpf_prog_load(trial.type, "sonde_trial", "GPL", code, length, &options);
}

int link_perf_event(struct perf_event_attr event, pid_t pid, int cpu, int program_fd,
                    uint64_t cookie)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

    event.size = sizeof(event);

    int event_fd = (int)syscall(SYS_perf_event_open, &event, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    int link = event_fd < 0 ? -1 : bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);

    file_close(&event_fd);
    return link;
}

struct bpf_prog_info program_statistics(int program_fd)
{
    struct bpf_prog_info info = {0};

    bpf_obj_get_info_by_fd(program_fd, &info, &(uint32_t){sizeof(info)});
    return info;
}
