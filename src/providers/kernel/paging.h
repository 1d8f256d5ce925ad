/* What vminfo and sysinfo agree on with their routines. Compiled for the host and for BPF. */
#pragma once

/* What a page fault has to do. */
enum fault_need {
    NEED_ZEROED_PAGE = 1,
    NEED_COPY = 2,
    NEED_FILE_PAGE = 4,
};

/* What the pages of a transfer, or of the page cache, hold. */
enum page_use {
    USE_SWAP = 1,
    USE_PROGRAM = 2,
    USE_FILE = 4,
    USE_METADATA = 8,
    USE_DIRECT = 16, /* a process's own buffer */
    USE_PAGED = USE_SWAP | USE_PROGRAM | USE_FILE,
};

enum {
    PAGE_BITS = 12,
};
