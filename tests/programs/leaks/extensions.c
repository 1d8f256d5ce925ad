/* Leaks and frees through the entry points that one allocator has under names of its own. */
#include "planted.h"

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);

void *tc_malloc_skip_new_handler(size_t size);
void *tc_new_aligned(size_t size, size_t alignment);
void *tc_realloc(void *block, size_t size);
void *tc_newarray(size_t size);
void tc_delete_sized_aligned(void *block, size_t size, size_t alignment);
void tc_deletearray_sized(void *block, size_t size);

void *mi_zalloc(size_t size);
void *mi_malloc_aligned(size_t size, size_t alignment);
void *mi_recalloc(void *block, size_t count, size_t size);
void *mi_new_n(size_t count, size_t size);
void *mi_heap_new(void);
void *mi_heap_malloc(void *heap, size_t size);
void mi_free_size_aligned(void *block, size_t size, size_t alignment);
void mi_free(void *block);

enum {
    LOG_OF_64 = 6,
};

static SEPARATE void leak(void)
{
#if defined(JEMALLOC)
    dallocx(mallocx(1000, 0), 0);
    sdallocx(mallocx(2048, LOG_OF_64), 2048, LOG_OF_64);
    LOSE(mallocx(100, 0));                  /* leak jemalloc_plain */
    LOSE(mallocx(640, LOG_OF_64));          /* leak jemalloc_aligned */
    LOSE(rallocx(mallocx(5, 0), 70000, 0)); /* leak jemalloc_resized */
#elif defined(TCMALLOC)
    tc_deletearray_sized(tc_newarray(1000), 1000);
    tc_delete_sized_aligned(tc_new_aligned(2048, 64), 2048, 64);
    LOSE(tc_malloc_skip_new_handler(100));   /* leak tcmalloc_plain */
    LOSE(tc_new_aligned(640, 64));           /* leak tcmalloc_aligned */
    LOSE(tc_realloc(tc_newarray(5), 70000)); /* leak tcmalloc_resized */
#else
    mi_free(mi_new_n(10, 100));
    mi_free_size_aligned(mi_malloc_aligned(2048, 64), 2048, 64);
    LOSE(mi_zalloc(100));                      /* leak mimalloc_plain */
    LOSE(mi_malloc_aligned(640, 64));          /* leak mimalloc_aligned */
    LOSE(mi_recalloc(mi_zalloc(5), 700, 100)); /* leak mimalloc_resized */
#endif
}

int main(void)
{
#if defined(UNSEEN) && defined(JEMALLOC)
    xallocx(mallocx(20000, 0), 30000, 0, 0);
#elif defined(UNSEEN)
    mi_free(mi_heap_malloc(mi_heap_new(), 100));
#endif
    leak();
    return 0;
}
