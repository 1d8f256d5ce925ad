/* The state of the kernel's locks. */

/* The low bits of `owner` are flags. */
inline struct task_struct *mutex_owner[struct mutex *M] =
    (struct task_struct *)(M->owner.counter & ~7);
inline int mutex_owned[struct mutex *M] = mutex_owner[M] != NULL;

/* A waiter for any mutex spins while its owner runs, and sleeps otherwise. */
inline int mutex_type_adaptive[struct mutex *M] = 1;
inline int mutex_type_spin[struct mutex *M] = 0;

/* The first word of a queued rwlock has the writer in its low byte and readers from bit 9 up. */
inline int rw_read_held[rwlock_t *L] = *(uint32_t *)L >> 9 != 0 && !rw_write_held[L];
inline int rw_write_held[rwlock_t *L] = (*(uint32_t *)L & 0xff) != 0;
inline int rw_iswriter[rwlock_t *L] = (*(uint32_t *)L & 0x1ff) != 0;
