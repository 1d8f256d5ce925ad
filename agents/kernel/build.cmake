# The kernel leak tracker is a whole BPF object with types of its own, not a part of the routine
# library: when pinned it runs without sonde, and bpftool reads its map.
sonde_bpf_object(kernel_tracker ${CMAKE_CURRENT_LIST_DIR}/tracker.bpf.c)
