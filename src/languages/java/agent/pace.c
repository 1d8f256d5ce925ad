/*
 * Code is paid for twice: by its size when it is discarded, and by the processor time that the JIT
 * then takes, which the size foretells poorly. Either may run into a debt, which takes time to
 * clear.
 */
#include "languages/java/agent/pace.h"

#include "languages/java/agent/jvm.h"

enum {
    BYTES_IN_A_PERIOD = 16 << 10, /* of C2's code */
    C1_SPEED = 8,                 /* as a multiple of C2's */

    /* The JIT may take these parts of the time that passes, and of the JVM's processor time. */
    ELAPSED_DIVISOR = 50,
    BUSY_DIVISOR = 16,
    MOST_SAVED_US = 25000,
    ATTACH_US = 150000,
    MOST_OWED_US = 500000,

    COMPILER_SLOTS = 32,
};

static struct compiler {
    clockid_t clock; /* 0 if the slot is free */
    int64_t charged_us;
} compilers[COMPILER_SLOTS];

static pthread_mutex_t compilers_lock;
static int64_t spare_bytes;
static int64_t spare_us;

/* -1 if its thread has ended. */
static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    return clock_gettime(clock, &now) == 0 ? now.tv_sec * 1000000 + now.tv_nsec / 1000 : -1;
}

void pace_note_compiler(void)
{
    struct compiler *vacant = NULL;
    clockid_t clock;

    if (pthread_getcpuclockid(pthread_self(), &clock) != 0)
        return;
    pthread_mutex_lock(&compilers_lock);
    for (struct compiler *at = compilers; at < compilers + COMPILER_SLOTS && clock; at++) {
        if (at->clock == clock)
            clock = 0;
        else if (!at->clock)
            vacant = at;
    }
    if (vacant && clock)
        *vacant = (struct compiler){clock, read_us(clock)};
    pthread_mutex_unlock(&compilers_lock);
}

static int64_t take_compiler_time_us(void)
{
    int64_t sum = 0;

    pthread_mutex_lock(&compilers_lock);
    for (struct compiler *at = compilers; at < compilers + COMPILER_SLOTS; at++) {
        int64_t used_us = at->clock ? read_us(at->clock) : -1;

        if (used_us < at->charged_us) {
            *at = (struct compiler){0};
        } else {
            sum += used_us - at->charged_us;
            at->charged_us = used_us;
        }
    }
    pthread_mutex_unlock(&compilers_lock);
    return sum;
}

static int64_t time_since_us(clockid_t clock, int64_t *last_us)
{
    int64_t earlier_us = *last_us;

    *last_us = read_us(clock);
    return *last_us - earlier_us;
}

void pace_update(void)
{
    static int64_t last_elapsed_us;
    static int64_t last_busy_us;
    int64_t elapsed_us = time_since_us(CLOCK_MONOTONIC, &last_elapsed_us);
    int64_t busy_us = time_since_us(CLOCK_PROCESS_CPUTIME_ID, &last_busy_us);

    spare_bytes += elapsed_us / 1000 * BYTES_IN_A_PERIOD / JAVA_RENEWAL_PERIOD_MS;
    if (spare_bytes > BYTES_IN_A_PERIOD)
        spare_bytes = BYTES_IN_A_PERIOD;
    spare_us += elapsed_us / ELAPSED_DIVISOR + busy_us / BUSY_DIVISOR - take_compiler_time_us();
    if (spare_us > MOST_SAVED_US)
        spare_us = MOST_SAVED_US;
    if (spare_us < -MOST_OWED_US)
        spare_us = -MOST_OWED_US;
}

bool pace_allows_more(void)
{
    return spare_bytes > 0 && spare_us > 0;
}

bool pace_has_room_for(long code_bytes)
{
    return spare_bytes >= code_bytes;
}

void pace_charge_attach(void)
{
    spare_us -= ATTACH_US;
}

void pace_charge(long code_bytes, bool is_by_c1)
{
    spare_bytes -= code_bytes / (is_by_c1 ? C1_SPEED : 1);
}
