/*
 * Finds what is mapped at a user address, by reading the kernel's maple tree of mappings.
 * bpf_find_vma can't serve: it fails while the process is mapping memory, and works only once in
 * an interrupt. The tree is built for readers that take no lock, and each read here is checked.
 */
#include "stacks/walker.h"

enum {
    MAPLE_POINTER_MASK = 0xff, /* a pointer to a node holds its type in these bits */
    MAPLE_TYPE_SHIFT = 3,
    MAPLE_TYPE_MASK = 0xf,
    MAPLE_LEAF = 1,
    MAPLE_WITH_GAPS = 3,
    MAPLE_PIVOTS = 15,
    MAPLE_PIVOTS_WITH_GAPS = 9,
    MAPLE_MAX_HEIGHT = 16,

    VM_EXEC = 4,
    PAGE_SHIFT = 12,
    MAX_PATH_STEPS = 64,
};

/* The first 8 bytes of the names of special mappings. */
#define NAME_VDSO 0x5d6f7364765bULL
#define NAME_VDSO_MASK 0xffffffffffffffULL
#define NAME_UPROBES 0x7365626f7270755bULL

DEFINE_MAP(stack_files, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u64),
           .value_size = sizeof(struct stack_file), .max_entries = 1 << 13,
           .flags = BPF_F_NO_PREALLOC);

struct loop {
    struct stack_walker *walker;
    __u64 address;
};

/* A node is its parent, the last address under each slot but the last one, and the slots. */
static long descend(__u32 height, struct loop *loop)
{
    struct stack_walker *walker = loop->walker;
    __u64 node = walker->cursor;
    __u64 type = node >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK;
    __u64 pivots = type == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS;
    __u64 slot = 0;

    (void)height;
    if (bpf_probe_read_kernel(walker->node, sizeof(walker->node),
                              (const void *)(node & ~(__u64)MAPLE_POINTER_MASK)) != 0) {
        walker->cursor = 0;
        return 1;
    }
    while (slot < pivots && walker->node[1 + slot] - 1 < loop->address - 1)
        slot++;
    walker->cursor = walker->node[at_most(1 + pivots + slot, MAPLE_NODE_WORDS - 1)];
    return type == MAPLE_LEAF;
}

static long add_path_part(__u32 step, struct loop *loop)
{
    struct stack_walker *walker = loop->walker;
    struct stack_file_message *request = &walker->request;
    __u64 dentry = walker->cursor;
    __u64 mount = walker->mount;

    (void)step;
    if (dentry == KERNEL_WORD(mount + KERNEL_OFFSET(mount, mnt), vfsmount, mnt_root)) {
        walker->cursor = KERNEL_WORD(mount, mount, mnt_mountpoint);
        walker->mount = KERNEL_WORD(mount, mount, mnt_parent);
        return walker->mount == mount;
    }

    __u64 name = KERNEL_WORD(dentry + KERNEL_OFFSET(dentry, d_name), qstr, name);
    long size =
        bpf_probe_read_kernel_str(request->path + at_most(request->path_size, STACK_PATH_BYTES),
                                  sizeof(walker->request_overflow), (const void *)name);

    if (size <= 0 || request->path_size + size > STACK_PATH_BYTES)
        return 1;
    request->path_size += size;
    walker->cursor = KERNEL_WORD(dentry, dentry, d_parent);
    return walker->cursor == dentry;
}

/* The path is sent too, as the process may be gone by the time that the request is read. */
ROUTINE stack_request_file(struct workspace *space)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker)
        return 0;

    struct stack_file_message *request = &walker->request;
    struct loop loop = {walker};
    struct stack_file wanted = {.state = STACK_FILE_WANTED};
    __u64 path = walker->wanted_file + KERNEL_OFFSET(file, f_path);

    request->kind = STACK_MESSAGE_FILE;
    request->path_size = 0;
    request->pid = walker->walk.stack.pid;
    if (bpf_map_update_elem(&stack_files, &request->key, &wanted, BPF_NOEXIST) != 0)
        return 0;
    walker->cursor = KERNEL_WORD(path, path, dentry);
    walker->mount = KERNEL_WORD(path, path, mnt) - KERNEL_OFFSET(mount, mnt);
    bpf_loop(MAX_PATH_STEPS, add_path_part, &loop, 0);
    if (bpf_ringbuf_output(&stack_messages, request, sizeof(*request), BPF_RB_FORCE_WAKEUP) != 0)
        bpf_map_delete_elem(&stack_files, &request->key);
    return 0;
}

static __always_inline __u64 key_of(__u64 file, __u64 *size)
{
    __u64 inode = KERNEL_WORD(file, file, f_inode);
    __u64 seconds;
    __u64 nanoseconds;

    if (KERNEL_HAS(inode, i_mtime_sec)) {
        seconds = inode + KERNEL_OFFSET(inode, i_mtime_sec);
        nanoseconds = inode + KERNEL_OFFSET(inode, i_mtime_nsec);
    } else {
        if (KERNEL_HAS(inode, i_mtime))
            seconds = inode + KERNEL_OFFSET(inode, i_mtime);
        else
            seconds = inode + KERNEL_OFFSET(inode, __i_mtime);
        nanoseconds = seconds + KERNEL_OFFSET(timespec64, tv_nsec);
    }
    *size = KERNEL_WORD(inode, inode, i_size);
    return stack_file_key(KERNEL_WORD(inode, inode, i_ino), *size, kernel_word(seconds),
                          kernel_word(nanoseconds));
}

static __always_inline enum region_kind classify(struct stack_walker *walker, __u64 area,
                                                 __u64 address)
{
    struct region *region = &walker->region;
    __u64 file = KERNEL_WORD(area, vm_area_struct, vm_file);
    __u64 size = 0;

    if (!(KERNEL_WORD(area, vm_area_struct, vm_flags) & VM_EXEC))
        return REGION_NOT_CODE;
    if (file) {
        region->offset = KERNEL_WORD(area, vm_area_struct, vm_pgoff) << PAGE_SHIFT;
        region->key = key_of(file, &size);
    } else {
        __u64 special = KERNEL_WORD(area, vm_area_struct, vm_private_data);
        __u64 name = special ? kernel_word(KERNEL_WORD(special, vm_special_mapping, name)) : 0;

        if ((name & NAME_VDSO_MASK) != NAME_VDSO)
            return name == NAME_UPROBES ? REGION_UPROBES : REGION_GENERATED;
        region->key = STACK_VDSO_KEY;
    }

    const struct stack_file *known = bpf_map_lookup_elem(&stack_files, &region->key);

    if (known) {
        region->file = *known;
    } else {
        walker->wanted_file = file;
        walker->request.key = region->key;
        walker->request.size = size;
        walker->request.address = address;
    }
    return region->file.state == STACK_FILE_GENERATED ? REGION_GENERATED : REGION_FILE;
}

ROUTINE stack_check_regions(struct workspace *space)
{
    struct stack_walker *walker = stack_walker_of(space);
    __u64 layout = 0;

    if (!walker)
        return 0;

    /* Since Linux 6.4 this counts the changes to a process's mappings. */
    if (KERNEL_HAS(mm_struct, mm_lock_seq)) {
        __u32 changes = KERNEL_WORD(walker->memory, mm_struct, mm_lock_seq);
        __u64 execs = KERNEL_WORD(bpf_get_current_task(), task_struct, self_exec_id);

        layout = stack_mix(walker->memory, bpf_get_current_pid_tgid() >> 32);
        layout = stack_mix(layout, execs << 32 | changes);
    }
    if (layout != 0 && layout == walker->layout)
        return 0;
    walker->layout = layout;
    walker->region.size = 0;
    for (unsigned i = 0; i < REMEMBERED_REGIONS; i++)
        walker->regions[i].size = 0;
    return 0;
}

ROUTINE stack_find_region(struct workspace *space, __u64 address)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker)
        return REGION_NOT_CODE;

    struct region *region = &walker->region;
    struct loop loop = {walker, address};

    if (address - region->start < region->size)
        return region->kind;
    for (unsigned i = 0; i < REMEMBERED_REGIONS; i++) {
        if (address - walker->regions[i].start < walker->regions[i].size) {
            *region = walker->regions[i];
            return region->kind;
        }
    }

    walker->cursor =
        KERNEL_WORD(walker->memory + KERNEL_OFFSET(mm_struct, mm_mt), maple_tree, ma_root);
    bpf_loop(MAPLE_MAX_HEIGHT, descend, &loop, 0);

    __u64 area = walker->cursor;

    *region = (struct region){.start = KERNEL_WORD(area, vm_area_struct, vm_start)};
    region->size = KERNEL_WORD(area, vm_area_struct, vm_end) - region->start;
    if (address - region->start >= region->size) {
        region->size = 0;
        return REGION_NOT_CODE;
    }
    region->kind = classify(walker, area, address);
    if (region->kind == REGION_FILE && region->file.state == STACK_FILE_WANTED)
        walker->layout = 0;
    walker->regions[walker->region_count++ % REMEMBERED_REGIONS] = *region;
    return region->kind;
}
