/* sonde's side of the map uprobe_listener. */
#include "providers/uprobe/listener.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/file.h"
#include "providers/uprobe/request.h"

#define MAP_NAME "uprobe_listener"
#define PLACE_OF(member) offsetof(struct request_listener, member)

static const char *const members[] = {"__state", "flags", "pid"}; /* of task_struct */

bool listener_is_needed(struct host *host)
{
    return host->uses_map(host, MAP_NAME);
}

/* Our idea of task_struct, and a relocation for each of the first instructions. Returns its BTF. */
static int describe_task(struct bpf_core_relo *relocations, struct bpf_func_info *function)
{
    struct btf *btf = btf__new_empty();
    const void *bytes;
    uint32_t size;
    int word;
    int task;
    int fd;

    if (!btf)
        return -1;
    word = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
    task = btf__add_struct(btf, "task_struct", COUNT_OF(members) * sizeof(int));
    for (uint32_t i = 0; i < COUNT_OF(members); i++) {
        const char path[] = {'0', ':', (char)('0' + i), '\0'};

        btf__add_field(btf, members[i], word, i * sizeof(int) * CHAR_BIT, 0);
        relocations[i] = (struct bpf_core_relo){
            i * sizeof(struct bpf_insn), task, btf__add_str(btf, path), BPF_CORE_FIELD_BYTE_OFFSET};
    }
    function->type_id =
        btf__add_func(btf, "listen", BTF_FUNC_STATIC, btf__add_func_proto(btf, word));
    bytes = btf__raw_data(btf, &size);
    fd = bytes ? bpf_btf_load(bytes, size, NULL) : -1;
    btf__free(btf);
    return fd;
}

/*
 * A program that fills in the map for the task that runs it. The kernel relocates it: for a routine
 * sonde would read the kernel's BTF, which doubles its memory and the time that it takes to start.
 */
static int load_program(int map_fd)
{
    const struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV, BPF_REG_6, .imm = 0 * sizeof(int)},
        {BPF_ALU64 | BPF_MOV, BPF_REG_7, .imm = 1 * sizeof(int)},
        {BPF_ALU64 | BPF_MOV, BPF_REG_8, .imm = 2 * sizeof(int)},
        {BPF_LD | BPF_IMM | BPF_DW, BPF_REG_9, BPF_PSEUDO_MAP_VALUE, .imm = map_fd},
        {0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task},
        {BPF_ALU64 | BPF_ADD | BPF_X, BPF_REG_6, BPF_REG_0},
        {BPF_ALU64 | BPF_ADD | BPF_X, BPF_REG_7, BPF_REG_0},
        {BPF_ALU64 | BPF_ADD | BPF_X, BPF_REG_8, BPF_REG_0},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_9, BPF_REG_6, PLACE_OF(state_address)},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_9, BPF_REG_7, PLACE_OF(flags_address)},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_9, BPF_REG_8, PLACE_OF(tid_address)},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid},
        {BPF_STX | BPF_MEM | BPF_W, BPF_REG_9, BPF_REG_0, PLACE_OF(tid)},
        {BPF_JMP | BPF_EXIT},
    };
    struct bpf_core_relo relocations[COUNT_OF(members)];
    struct bpf_func_info function = {0};
    int btf_fd = describe_task(relocations, &function);
    union bpf_attr attributes;
    int program;

    if (btf_fd < 0)
        return -1;
    /* libbpf's own call has no place for relocations. */
    memset(&attributes, 0, sizeof(attributes));
    attributes.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attributes.insns = (uintptr_t)code;
    attributes.insn_cnt = COUNT_OF(code);
    attributes.license = (uintptr_t) "GPL";
    attributes.prog_btf_fd = btf_fd;
    attributes.func_info = (uintptr_t)&function;
    attributes.func_info_cnt = 1;
    attributes.func_info_rec_size = sizeof(function);
    attributes.core_relos = (uintptr_t)relocations;
    attributes.core_relo_cnt = COUNT_OF(relocations);
    attributes.core_relo_rec_size = sizeof(*relocations);
    program = syscall(SYS_bpf, BPF_PROG_LOAD, &attributes, sizeof(attributes));
    close(btf_fd);
    return program;
}

/* The kernel's test run calls the program in our task. */
void listener_start(struct host *host)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    struct error ignored;
    int program = load_program(host->map_fd(host, MAP_NAME, &ignored));

    if (program < 0 || bpf_prog_test_run_opts(program, &options) != 0)
        notice(host->notifier,
               "threads won't see if sonde is killed or suspended, and may then "
               "wait two seconds for it: %s",
               strerror(errno));
    file_close(&program);
}

void listener_stop(struct host *host)
{
    const uint32_t only = 0;
    struct error ignored;

    if (listener_is_needed(host))
        bpf_map_update_elem(host->map_fd(host, MAP_NAME, &ignored), &only,
                            &(struct request_listener){.has_left = true}, BPF_ANY);
}
