/*
 * Files and their path names, for the D library. bpf_d_path is allowed in hardly any probe, so
 * this walks the dentries and mounts itself. A name is valid until the next call.
 */
#include "providers/kernel/reading.h"

enum {
    PATH_BYTES = 2048,
    NAME_BYTES = 256,
    PAGE_BYTES = 4096,
    MOST_SPLITS = 8,
    MOST_STEPS = PATH_BYTES,
    MAPPING_IS_NOT_A_FILE = 3, /* these bits of a folio's mapping */
};

/* It is in a map because older verifiers assume that a callback's stack keeps its first values. */
struct walk {
    __u64 dentry;
    __u64 mount; /* a struct mount, or 0 to stop at the top of the file system */
    __u64 root_dentry;
    __u64 root_mount;
    __u64 start; /* of the name, which grows towards the front */
    char bytes[PATH_BYTES + NAME_BYTES];
};

DEFINE_MAP(path_walks, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct walk), .max_entries = ONE_FOR_EACH_WORKSPACE);

static __always_inline void prepend_character(struct walk *walk, char character)
{
    walk->bytes[at_most(--walk->start, PATH_BYTES)] = character;
}

/* False if the path is too long; it then starts with "...". */
static __always_inline bool prepend_name(struct walk *walk)
{
    __u64 name = walk->dentry + KERNEL_OFFSET(dentry, d_name);
    __u64 length = at_most(KERNEL_INT(name, qstr, len), NAME_BYTES - 1);

    if (walk->start < length + sizeof(".../")) {
        for (int i = 0; i < 3; i++)
            prepend_character(walk, '.');
        return false;
    }
    walk->start -= length;
    bpf_probe_read_kernel(&walk->bytes[at_most(walk->start, PATH_BYTES)], length,
                          (const void *)KERNEL_WORD(name, qstr, name));
    return true;
}

static __always_inline __u64 top_of_mount(__u64 mount)
{
    return KERNEL_WORD(mount + KERNEL_OFFSET(mount, mnt), vfsmount, mnt_root);
}

/* Returns 1 to stop. */
static long climb(__u32 step, struct walk **context)
{
    struct walk *walk = *context;
    __u64 parent = KERNEL_WORD(walk->dentry, dentry, d_parent);

    if (!parent || (walk->dentry == walk->root_dentry && walk->mount == walk->root_mount))
        return 1;
    if (walk->mount && walk->dentry == top_of_mount(walk->mount)) {
        __u64 outer = KERNEL_WORD(walk->mount, mount, mnt_parent);

        if (outer == walk->mount)
            return 1;
        walk->dentry = KERNEL_WORD(walk->mount, mount, mnt_mountpoint);
        walk->mount = outer;
        return 0;
    }
    if (parent == walk->dentry) {
        /* A file that is in no directory, such as "[eventfd]", has only a name. */
        if (step == 0)
            prepend_name(walk);
        return 1;
    }
    if (!prepend_name(walk))
        return 1;
    prepend_character(walk, '/');
    walk->dentry = parent;
    return 0;
}

static __always_inline __u64 current_root(void)
{
    return KERNEL_WORD(bpf_get_current_task(), task_struct, fs) + KERNEL_OFFSET(fs_struct, root);
}

/* `mount` is a struct vfsmount, or 0. `root` is the struct path at which to stop, or 0. */
ROUTINE file_name_below(struct workspace *space, __u64 mount, __u64 dentry, __u64 root)
{
    struct walk *walk = workspace_scratch(space, &path_walks);

    if (!walk)
        return 0;
    walk->dentry = dentry;
    walk->mount = mount ? mount - KERNEL_OFFSET(mount, mnt) : 0;
    walk->root_dentry = KERNEL_WORD(root, path, dentry);
    walk->root_mount = KERNEL_WORD(root, path, mnt) - KERNEL_OFFSET(mount, mnt);
    walk->start = PATH_BYTES;
    walk->bytes[PATH_BYTES] = 0;
    bpf_loop(MOST_STEPS, climb, &walk, 0);
    if (walk->start == PATH_BYTES)
        prepend_character(walk, '/');
    return as_number(space, walk->bytes) + walk->start;
}

/* The path name as the current process would write it. */
ROUTINE file_path_name(struct workspace *space, __u64 mount, __u64 dentry)
{
    return file_name_below(space, mount, dentry, current_root());
}

/* The struct file behind a descriptor of the current process, or 0. */
ROUTINE file_of_descriptor(struct workspace *space, __u64 descriptor)
{
    __u64 files = KERNEL_WORD(bpf_get_current_task(), task_struct, files);
    __u64 table = KERNEL_WORD(files, files_struct, fdt);

    (void)space;
    if ((__u32)descriptor >= KERNEL_INT(table, fdtable, max_fds))
        return 0;
    return kernel_word(KERNEL_WORD(table, fdtable, fd) + (__u32)descriptor * sizeof(__u64));
}

/* As in dlang/library/file.d. */
struct file_operand {
    __u64 file;
    __u64 directory; /* a struct path, if there is no file */
    char name[PATH_BYTES];
    __u64 path[2]; /* a struct path for `directory` to point to */
};

DEFINE_MAP(file_operands, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct file_operand), .max_entries = ONE_FOR_EACH_WORKSPACE);

/*
 * A guard that leaves in arg0 what a system call worked on: the descriptor that it has `opened`, or
 * the user's `path` from the directory `descriptor`, or without a path that descriptor.
 */
ROUTINE file_operand(struct workspace *space, __u64 descriptor, __u64 path, __u64 opened)
{
    struct file_operand *operand = workspace_scratch(space, &file_operands);
    __u64 task = bpf_get_current_task();

    if (!operand)
        return false;
    space->arguments[0] = as_number(space, operand);
    operand->file = file_of_descriptor(space, opened);
    operand->name[0] = 0;
    if (operand->file)
        return true;

    __u64 file = file_of_descriptor(space, descriptor);

    if (!path || bpf_probe_read_user_str(operand->name, sizeof(operand->name), (void *)path) <= 1)
        return (operand->file = file) != 0;
    operand->directory = file ? file + KERNEL_OFFSET(file, f_path)
                              : KERNEL_WORD(task, task_struct, fs) + KERNEL_OFFSET(fs_struct, pwd);
    return true;
}

/* The same for a struct file, which may be 0. */
ROUTINE file_operand_of_file(struct workspace *space, __u64 file)
{
    struct file_operand *operand = workspace_scratch(space, &file_operands);

    if (!operand)
        return false;
    space->arguments[0] = as_number(space, operand);
    return (operand->file = file) != 0;
}

/* The struct bio_vec that a block request starts with, or 0. */
static __always_inline __u64 first_segment(__u64 request)
{
    return KERNEL_WORD(KERNEL_WORD(request, request, bio), bio, bi_io_vec);
}

/* The file of what may be a struct kiocb. Anything else won't lead to one inode by two ways. */
static __always_inline __u64 file_of_control(__u64 control)
{
    __u64 file = KERNEL_WORD(control, kiocb, ki_filp);
    __u64 inode = KERNEL_WORD(file, file, f_inode);
    __u64 dentry = KERNEL_WORD(file + KERNEL_OFFSET(file, f_path), path, dentry);

    return inode && inode == KERNEL_WORD(dentry, dentry, d_inode) &&
                   KERNEL_WORD(inode, inode, i_mapping) == KERNEL_WORD(file, file, f_mapping) &&
                   KERNEL_WORD(inode, inode, i_sb) == KERNEL_WORD(dentry, dentry, d_sb)
               ? file
               : 0;
}

/* The struct file that a request of direct I/O is for, or 0. */
ROUTINE file_of_direct_request(struct workspace *space, __u64 request)
{
    __u64 bio = KERNEL_WORD(request, request, bio);

    (void)space;
    /* A part that was split off points to the whole. The whole points to the state of the I/O. */
    for (int i = 0; i < MOST_SPLITS && !KERNEL_SHORT(bio, bio, bi_vcnt); i++)
        bio = KERNEL_WORD(bio, bio, bi_private);

    __u64 file = file_of_control(KERNEL_WORD(KERNEL_WORD(bio, bio, bi_private), iomap_dio, iocb));

    if (file || !KERNEL_HAS(iomap_dio_simple, bio))
        return file;

    /* The state of a small one is around its bio, which its pool then pads by that much. */
    if (KERNEL_INT(KERNEL_WORD(bio, bio, bi_pool), bio_set, front_pad) !=
        KERNEL_OFFSET(iomap_dio_simple, bio))
        return 0;
    return file_of_control(
        KERNEL_WORD(bio - KERNEL_OFFSET(iomap_dio_simple, bio), iomap_dio_simple, iocb));
}

/* Where in its file a request for cached pages starts. */
ROUTINE file_offset_of_request(struct workspace *space, __u64 request)
{
    __u64 segment = first_segment(request);
    __u64 page = KERNEL_WORD(segment, bio_vec, bv_page);
    __u64 folio = folio_of_page(page);

    (void)space;
    return (KERNEL_WORD(folio, folio, index) + (page - folio) / KERNEL_SIZE(page)) * PAGE_BYTES +
           KERNEL_INT(segment, bio_vec, bv_offset);
}

static __always_inline __u64 dentry_of_segment(__u64 segment)
{
    __u64 folio = folio_of_page(KERNEL_WORD(segment, bio_vec, bv_page));
    __u64 mapping = KERNEL_WORD(folio, folio, mapping);

    if (mapping & MAPPING_IS_NOT_A_FILE)
        return 0;

    __u64 alias = KERNEL_WORD(KERNEL_WORD(mapping, address_space, host), inode, i_dentry);

    if (!alias)
        return 0;
    if (KERNEL_HAS(dentry, d_u))
        return alias - KERNEL_OFFSET(dentry, d_u);
    return alias - KERNEL_OFFSET(dentry, d_alias);
}

/* A dentry of the file whose data a block request moves, or 0. */
ROUTINE file_dentry_of_request(struct workspace *space, __u64 request)
{
    __u64 file = space ? file_of_direct_request(space, request) : 0;

    return file ? KERNEL_WORD(file + KERNEL_OFFSET(file, f_path), path, dentry)
                : dentry_of_segment(first_segment(request));
}

/*
 * A struct vfsmount that shows the dentry, or 0: that of the current process's root if it is on
 * the same file system, else the file system's first.
 */
ROUTINE file_mount_of_dentry(struct workspace *space, __u64 dentry)
{
    __u64 file_system = KERNEL_WORD(dentry, dentry, d_sb);
    __u64 root_mount = KERNEL_WORD(current_root(), path, mnt);
    __u64 first = KERNEL_WORD(file_system, super_block, s_mounts);

    (void)space;
    if (!dentry)
        return 0;
    if (KERNEL_WORD(root_mount, vfsmount, mnt_sb) == file_system)
        return root_mount;
    if (!first || first == file_system + KERNEL_OFFSET(super_block, s_mounts))
        return 0;
    if (KERNEL_HAS(mount, mnt_instance))
        first -= KERNEL_OFFSET(mount, mnt_instance);
    return first + KERNEL_OFFSET(mount, mnt);
}

/* Like file_operand, for the file whose cached pages a struct bio moves. */
ROUTINE file_operand_of_pages(struct workspace *space, __u64 bio)
{
    struct file_operand *operand = workspace_scratch(space, &file_operands);
    __u64 dentry = dentry_of_segment(KERNEL_WORD(bio, bio, bi_io_vec));

    if (!operand || !dentry)
        return false;
    space->arguments[0] = as_number(space, operand);
    operand->file = 0;
    operand->path[0] = file_mount_of_dentry(space, dentry);
    operand->path[1] = KERNEL_WORD(dentry, dentry, d_parent);
    operand->directory = as_number(space, operand->path);
    bpf_probe_read_kernel_str(
        operand->name, NAME_BYTES,
        (void *)KERNEL_WORD(dentry + KERNEL_OFFSET(dentry, d_name), qstr, name));
    return true;
}
