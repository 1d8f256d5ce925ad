/* Tells page faults and transfers of pages apart, as the kernel's tracepoints do not. */
#include "providers/kernel/paging.h"

#include "providers/kernel/reading.h"

enum {
    TREE_LEAF = 1,
    TREE_ALLOCATION_RANGE = 3,
    TREE_NODE_MASK = 0xff,
    MOST_TREE_LEVELS = 12,
    MOST_PIVOTS = 15,
    MOST_ALLOCATION_PIVOTS = 9,
    AREA_WRITABLE = 0x2,
    AREA_SHARED = 0x8,
    MAPPING_IS_NOT_A_FILE = 3,
    FILE_TYPE = 0170000,
    FILE_IS_DEVICE = 0060000,
    FILE_IS_EXECUTABLE = 0111,
    OPERATION_MASK = 0xff,
    OPERATION_WRITE = 1,
};

struct page_fault {
    __u64 earlier_faults; /* the thread's count, which tells whether this one is over */
    __u64 earlier_hints;
    __u64 needs;
};

DEFINE_MAP(page_faults, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct page_fault), 1 << 14);

/* The child of a node of the maple tree that covers the address. Pivots come first, then slots. */
ROUTINE paging_descend(struct workspace *space, __u64 entry, __u64 address)
{
    __u64 pivots = (entry & ~(__u64)TREE_NODE_MASK) + sizeof(__u64);
    __u64 count =
        (entry >> 3 & 0xf) == TREE_ALLOCATION_RANGE ? MOST_ALLOCATION_PIVOTS : MOST_PIVOTS;
    __u64 index = 0;

    (void)space;
    for (; index < count; index++) {
        __u64 last = kernel_word(pivots + index * sizeof(__u64));

        if (address <= last || (index > 0 && !last))
            break;
    }
    return kernel_word(pivots + (count + index) * sizeof(__u64));
}

/* The struct vm_area_struct, or 0. bpf_find_vma fails whenever another thread is in mmap(). */
static __always_inline __u64 find_area(struct workspace *space, __u64 task, __u64 address)
{
    __u64 tree = KERNEL_WORD(task, task_struct, mm) + KERNEL_OFFSET(mm_struct, mm_mt);
    __u64 entry = KERNEL_WORD(tree, maple_tree, ma_root);

    for (int level = 0; level < MOST_TREE_LEVELS && entry; level++) {
        bool is_leaf = (entry >> 3 & 0xf) == TREE_LEAF;

        entry = paging_descend(space, entry, address);
        if (is_leaf)
            return entry;
    }
    return 0;
}

/* The struct file that the current process has mapped there, or 0. */
ROUTINE paging_file_at(struct workspace *space, __u64 address)
{
    if (!space)
        return 0;

    __u64 area = find_area(space, bpf_get_current_task(), address);

    return KERNEL_WORD(area, vm_area_struct, vm_file);
}

static __always_inline __u64 fault_count(__u64 task)
{
    return KERNEL_WORD(task, task_struct, min_flt) + KERNEL_WORD(task, task_struct, maj_flt);
}

/* NUMA balancing provokes faults on pages that are there, to see who uses them. */
static __always_inline __u64 hint_count(__u64 task)
{
    if (!KERNEL_HAS(task_struct, numa_faults_locality))
        return 0;

    __u64 counts = task + KERNEL_OFFSET(task_struct, numa_faults_locality);

    return kernel_word(counts) + kernel_word(counts + sizeof(__u64));
}

ROUTINE paging_note_fault(struct workspace *space, __u64 address, __u64 was_present, __u64 is_write)
{
    if (!space)
        return 0;

    __u64 task = bpf_get_current_task();
    __u64 area = find_area(space, task, address);
    __u64 access = KERNEL_WORD(area, vm_area_struct, vm_flags) & (AREA_WRITABLE | AREA_SHARED);
    bool has_file = KERNEL_WORD(area, vm_area_struct, vm_ops);
    struct page_fault fault = {fault_count(task), hint_count(task)};

    /* No area is found for a stack that is about to grow. */
    if (!was_present)
        fault.needs = has_file ? NEED_FILE_PAGE : NEED_ZEROED_PAGE;
    if (is_write && access == AREA_WRITABLE && (was_present || has_file))
        fault.needs |= NEED_COPY;

    struct page_fault *known = bpf_map_lookup_elem(&page_faults, &task);

    if (known)
        *known = fault;
    else
        bpf_map_update_elem(&page_faults, &task, &fault, BPF_ANY);
    return 0;
}

/* Whether the current thread's fault has this need, once. `ended` is 1 if it has been counted. */
ROUTINE paging_take_need(struct workspace *space, __u64 need, __u64 ended)
{
    __u64 task = bpf_get_current_task();
    struct page_fault *fault = bpf_map_lookup_elem(&page_faults, &task);

    (void)space;
    if (!fault || !(fault->needs & need) || fault_count(task) != fault->earlier_faults + ended ||
        hint_count(task) != fault->earlier_hints)
        return false;
    /* A copy may take more than one allocation, and several probes may ask for the others. */
    fault->needs &= ~(need & NEED_COPY);
    return true;
}

/* enum page_use, for a folio of the page cache. */
ROUTINE paging_cached_use(struct workspace *space, __u64 folio)
{
    __u64 mapping = KERNEL_WORD(folio, folio, mapping);
    __u64 mode = KERNEL_SHORT(KERNEL_WORD(mapping, address_space, host), inode, i_mode);

    (void)space;
    if (mapping & MAPPING_IS_NOT_A_FILE || !mode)
        return 0;
    if ((mode & FILE_TYPE) == FILE_IS_DEVICE)
        return USE_METADATA;
    return mode & FILE_IS_EXECUTABLE ? USE_PROGRAM : USE_FILE;
}

/*
 * The pages that a struct bio moves, if it is of this operation and one of these uses. A page that
 * is being filled is locked and one that is being cleaned is marked; a buffer of direct I/O is
 * neither. The copies that a volume manager makes have no pages of their own.
 */
ROUTINE paging_transfer(struct workspace *space, __u64 bio, __u64 operation, __u64 uses)
{
    __u64 flags = KERNEL_INT(bio, bio, bi_opf);
    __u64 folio = folio_of_page(KERNEL_WORD(KERNEL_WORD(bio, bio, bi_io_vec), bio_vec, bv_page));
    __u64 state = KERNEL_WORD(folio, folio, flags);
    __u64 bytes = KERNEL_INT(bio + KERNEL_OFFSET(bio, bi_iter), bvec_iter, bi_size);
    __u64 busy = operation == OPERATION_WRITE ? CONSTANT(PG_writeback) : CONSTANT(PG_locked);

    if (!space || (flags & OPERATION_MASK) != operation || !KERNEL_SHORT(bio, bio, bi_vcnt))
        return 0;

    __u64 use = paging_cached_use(space, folio);

    if (flags >> CONSTANT(REQ_META) & 1)
        use = USE_METADATA;
    else if (use != USE_METADATA && !(state >> busy & 1))
        use = USE_DIRECT;
    else if (state >> CONSTANT(PG_swapbacked) & 1)
        use = USE_SWAP;
    return use & uses ? (bytes + (1 << PAGE_BITS) - 1) >> PAGE_BITS : 0;
}

/* The pages of a folio that leaves the page cache, if it has one of these uses. */
ROUTINE paging_evicted(struct workspace *space, __u64 folio, __u64 uses)
{
    if (!space || !(paging_cached_use(space, folio) & uses))
        return 0;
    if (!(KERNEL_WORD(folio, folio, flags) >> CONSTANT(PG_head) & 1))
        return 1;
    if (KERNEL_HAS(folio, _folio_order))
        return 1ULL << KERNEL_BYTE(folio, folio, _folio_order);
    return 1ULL << KERNEL_BYTE(folio, folio, _flags_1);
}
