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
    VM_SHARED = 8, /* and writable in some process, as no program is */
    VM_HUGETLB = 0x400000,
    NANOSECONDS_MASK = 0x3fffffff, /* the kernel keeps a flag above them */
    PAGE_SHIFT = 12,
    MAX_PATH_STEPS = 64,
};

/* The first 8 bytes of the names of special mappings. */
#define NAME_VDSO 0x5d6f7364765bULL
#define NAME_VDSO_MASK 0xffffffffffffffULL
#define NAME_UPROBES 0x7365626f7270755bULL

DEFINE_MAP(stack_files, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u64),
           .value_size = sizeof(struct stack_file), .max_entries = 1 << 14,
           .flags = BPF_F_NO_PREALLOC);

/* What the offset of a region was reckoned from. */
enum origin {
    ORIGIN_MAPPED,
    ORIGIN_START_OF_CODE,
    ORIGIN_CODE,
    ORIGIN_SEGMENT_BEFORE,
};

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

static __always_inline __u64 find_area(struct stack_walker *walker, __u64 address)
{
    struct loop loop = {walker, address};

    walker->cursor =
        KERNEL_WORD(walker->memory + KERNEL_OFFSET(mm_struct, mm_mt), maple_tree, ma_root);
    bpf_loop(MAPLE_MAX_HEIGHT, descend, &loop, 0);
    return walker->cursor;
}

static __always_inline __u64 read_time(__u64 seconds, __u64 nanoseconds)
{
    return kernel_word(seconds) * 1000000000 + (kernel_word(nanoseconds) & NANOSECONDS_MASK);
}

#define READ_TIMESPEC(at) read_time(at, (at) + KERNEL_OFFSET(timespec64, tv_nsec))

/* Linux has had three spellings for each time. */
#define INODE_TIME(at, name)                                                             \
    (KERNEL_HAS(inode, name##_sec) ? read_time((at) + KERNEL_OFFSET(inode, name##_sec),  \
                                               (at) + KERNEL_OFFSET(inode, name##_nsec)) \
     : KERNEL_HAS(inode, name)     ? READ_TIMESPEC((at) + KERNEL_OFFSET(inode, name))    \
                                   : READ_TIMESPEC((at) + KERNEL_OFFSET(inode, __##name)))

static __always_inline void identify(struct stack_walker *walker, __u64 file)
{
    __u64 inode = KERNEL_WORD(file, file, f_inode);

    walker->inode.number = KERNEL_WORD(inode, inode, i_ino);
    walker->inode.size = KERNEL_WORD(inode, inode, i_size);
    walker->inode.modified_ns = INODE_TIME(inode, i_mtime);
    walker->inode.changed_ns = INODE_TIME(inode, i_ctime);
    walker->region.key = stack_file_key(&walker->inode);
}

/* Sets the region's table, and asks for one that is missing. */
static __always_inline void find_table(struct stack_walker *walker, __u64 file, __u64 address)
{
    struct region *region = &walker->region;
    const struct stack_file *known = bpf_map_lookup_elem(&stack_files, &region->key);

    if (!known) {
        walker->wanted_file = file;
        walker->request.key = region->key;
        walker->request.inode = walker->inode;
        walker->request.address = address;
    }
    if (!known || known->state == STACK_FILE_WANTED) {
        walker->layout = 0;
        walker->cursor = stack_file_hint(&walker->inode);
        known = file ? bpf_map_lookup_elem(&stack_files, &walker->cursor) : NULL;
    }
    if (known)
        region->file = *known;
}

/*
 * A program may copy its code to anonymous huge pages, in place. The kernel remembers where the
 * executable's code is, and a library's has that library on both sides. Returns the file or 0, and
 * leaves an offset that is_moved_code completes.
 */
static __always_inline __u64 find_origin(struct stack_walker *walker, __u64 address)
{
    struct region *region = &walker->region;
    __u64 start = KERNEL_WORD(walker->memory, mm_struct, start_code);

    if (address >= start && address < KERNEL_WORD(walker->memory, mm_struct, end_code)) {
        region->offset = region->start - start;
        walker->origin = ORIGIN_START_OF_CODE;
        return KERNEL_WORD(walker->memory, mm_struct, exe_file);
    }

    __u64 area = find_area(walker, region->start - 1);
    __u64 file = KERNEL_WORD(area, vm_area_struct, vm_file);

    if (!file)
        return 0;
    region->offset = (KERNEL_WORD(area, vm_area_struct, vm_pgoff) << PAGE_SHIFT) + region->start -
                     KERNEL_WORD(area, vm_area_struct, vm_start);
    walker->origin =
        KERNEL_WORD(area, vm_area_struct, vm_flags) & VM_EXEC ? ORIGIN_CODE : ORIGIN_SEGMENT_BEFORE;
    area = find_area(walker, region->start + region->size);
    return KERNEL_WORD(area, vm_area_struct, vm_file) == file ? file : 0;
}

static __always_inline bool is_moved_code(struct stack_walker *walker, __u64 address)
{
    struct region *region = &walker->region;

    if (walker->origin == ORIGIN_START_OF_CODE)
        region->offset += region->file.code_offset;
    else if (walker->origin == ORIGIN_SEGMENT_BEFORE)
        region->offset -= region->file.code_shift;
    return address - region->start + region->offset - region->file.code_offset <
           region->file.code_size;
}

static __always_inline enum region_kind classify(struct stack_walker *walker, __u64 area,
                                                 __u64 address)
{
    struct region *region = &walker->region;
    __u64 flags = KERNEL_WORD(area, vm_area_struct, vm_flags);
    __u64 file = flags & VM_HUGETLB ? 0 : KERNEL_WORD(area, vm_area_struct, vm_file);

    if (!(flags & VM_EXEC))
        return REGION_NOT_CODE;
    walker->origin = ORIGIN_MAPPED;
    if (file) {
        region->offset = KERNEL_WORD(area, vm_area_struct, vm_pgoff) << PAGE_SHIFT;
    } else {
        __u64 special = KERNEL_WORD(area, vm_area_struct, vm_private_data);
        __u64 name = special ? kernel_word(KERNEL_WORD(special, vm_special_mapping, name)) : 0;

        if (name == NAME_UPROBES)
            return REGION_UPROBES;
        if ((name & NAME_VDSO_MASK) == NAME_VDSO)
            region->key = STACK_VDSO_KEY;
        else if (!(file = find_origin(walker, address)))
            return REGION_GENERATED;
    }
    if (file)
        identify(walker, file);
    find_table(walker, file, address);
    if (region->file.state == STACK_FILE_GENERATED ||
        (region->file.state == STACK_FILE_WANTED && (flags & VM_SHARED)) ||
        (walker->origin != ORIGIN_MAPPED && !is_moved_code(walker, address)))
        return REGION_GENERATED;
    return REGION_FILE;
}

ROUTINE stack_find_region(struct workspace *space, __u64 address)
{
    struct stack_walker *walker = stack_walker_of(space);

    if (!walker)
        return REGION_NOT_CODE;

    struct region *region = &walker->region;

    if (address - region->start < region->size)
        return region->kind;
    for (unsigned i = 0; i < REMEMBERED_REGIONS; i++) {
        if (address - walker->regions[i].start < walker->regions[i].size) {
            *region = walker->regions[i];
            return region->kind;
        }
    }

    __u64 area = find_area(walker, address);

    *region = (struct region){.start = KERNEL_WORD(area, vm_area_struct, vm_start)};
    region->size = KERNEL_WORD(area, vm_area_struct, vm_end) - region->start;
    if (address - region->start >= region->size) {
        region->size = 0;
        return REGION_NOT_CODE;
    }
    region->kind = classify(walker, area, address);
    walker->regions[walker->region_count++ % REMEMBERED_REGIONS] = *region;
    return region->kind;
}
