/*
 * The memory that generated programs, library routines and the runtime all read. This header is
 * compiled both for the host and for BPF.
 */
#pragma once

#include <linux/types.h>

enum {
    PROBE_ARGUMENT_COUNT = 16, /* arg0 to arg15 */
    PROBE_NAME_BYTES = 256,    /* of each part of a probe's name, as BPF sees it */
};

/* Above every address: see moving_stack_position in bpf/routine.h. */
#define MOVING_STACKS_START 0x4000000000000000ULL

/* DTrace's numbers: ERROR passes them as arg4. */
enum fault {
    FAULT_NONE = 0,
    FAULT_BAD_ADDRESS = 1,
    FAULT_BAD_ALIGNMENT = 2,
    FAULT_ILLEGAL_OPERATION = 3,
    FAULT_DIVIDE_BY_ZERO = 4,
    FAULT_NO_SCRATCH = 5,
    FAULT_KERNEL_PRIVILEGE = 6,
    FAULT_USER_PRIVILEGE = 7,
    FAULT_TUPLE_OVERFLOW = 8,
    FAULT_BAD_STACK = 9,
    FAULT_BAD_SIZE = 10,
    FAULT_BAD_INDEX = 11,

    /* Of a runtime's value (values.h). The fault's value is the number of its path. */
    FAULT_THROUGH_NULL = 12,
    FAULT_NO_VALUE = 13,
    FAULT_NOT_A_NUMBER = 14,
};

/* Everything that can be lost. Each has a counter for each CPU, in the map `drops`. */
enum drop {
    DROP_RECORD,           /* the ring was full */
    DROP_AGGREGATION,      /* an aggregation's table was full */
    DROP_DYNAMIC_VARIABLE, /* a table of self-> variables or associative arrays was full */
    DROP_SPECULATION,      /* a speculative buffer was full */
    DROP_SPECULATION_UNAVAILABLE,
    DROP_STACK,           /* the table of stacks was full */
    DROP_STACK_CUT_SHORT, /* a stack could not be walked to its end */
    DROP_FIRING,          /* every workspace was in use, so no clause ran */
    DROP_NESTED_FAULT,    /* a clause of ERROR faulted */
    DROP_SIGNAL,          /* raise() or stop() could not send its signal */
    DROP_KINDS,
};

/* The gate: BEGIN and END always run, and every other probe only while ACTIVE. */
enum activity {
    ACTIVITY_STARTING,
    ACTIVITY_ACTIVE,
    ACTIVITY_EXITING, /* set by exit() or by the runtime */
};

/* The only value of the map `state`, which the runtime maps into its memory. */
struct state {
    __u32 activity;
    __u32 generation;     /* 0 or 1: which of each pair of aggregation tables takes updates */
    __u64 exit_status;    /* 1 << 32 | the argument of the latest exit(), or 0 */
    __u64 wall_offset_ns; /* walltimestamp - timestamp */
    __u64 opened_ns;      /* when the gate opened and closed, or 0: for firings that are replayed */
    __u64 closed_ns;
    __u64 padding[3]; /* keeps the counters off the cache line that every firing reads */
    __u64 aggregation_entries[2]; /* added to each generation; the runtime drains early by it */
};

/*
 * The values of the map `claims`, one for each workspace, which the runtime also maps. A firing
 * makes the sequence odd before it reads `state` or the clock, and even again after its last
 * effect. So once every odd sequence has changed, all that began earlier has landed.
 */
struct claim {
    __u64 sequence;
    __u64 padding[7];
};

/* The start of the memory that one firing works in. Variables and temporaries follow it. */
struct workspace {
    __u64 address; /* of this workspace, as a number: D's pointers are never BPF pointers */
    __u32 slot;    /* which workspace this is, below WORKSPACE_SLOTS */
    __u32 cpu;
    __u32 probe_id;
    __u32 site_data; /* struct site's data */
    __u32 generation;
    __u32 has_exited;  /* a clause of this firing has called exit() */
    __u64 fires_again; /* see struct firing */
    __u64 fault;       /* enum fault, set by a routine that fails */
    __u64 fault_value;
    __u64 timestamp;         /* 0 until this clause has read the clock */
    __u64 thread_key;        /* 0 until this firing has used self-> */
    __u64 cached_thread_key; /* whose variables a program that replays has here, or 0 */
    __u32 replayed_pid;      /* whose firing this is, in a program that replays */
    __u32 replayed_tid;
    __u64 given_pc, given_sp, given_fp; /* unless the first is 0, where the user stack starts */
    __u64 scratch_used;
    __u64 scratch_limit;
    __u64 token_position; /* strtok()'s */
    __u64 error_number;
    __u64 unreadable_arguments; /* a bit for each; its slot holds the address */
    __u64 arguments[PROBE_ARGUMENT_COUNT];
    struct {
        __u64 probe_id;
        __u64 unreadable_arguments;
        __u64 arguments[PROBE_ARGUMENT_COUNT];
    } before_error; /* the probe's own, while ERROR's clauses run */
};

/* What a feeder (dlang/firing.h) returns, if not the number of a part, which counts from 1. */
enum {
    FEED_END = 0,
    FEED_NOTHING = 0xffff,
};

enum record_kind {
    RECORD_CLAUSE,     /* the fields that the clause's record_layout describes follow */
    RECORD_FAULT,      /* a struct fault_record follows */
    RECORD_SPECULATED, /* like RECORD_CLAUSE, but held until its speculation is settled */
};

struct record_header {
    __u64 timestamp;
    __u32 probe_id;
    __u32 clause; /* index in the script */
    __u16 kind;
    __u16 cpu;
    __u32 speculation; /* the handle of a RECORD_SPECULATED: its id, and above bit 16 its use */
};

struct fault_record {
    __u32 action; /* counts the clause's statements from 1; 0 is the predicate */
    __u32 fault;
    __u32 instruction_offset;
    __u32 padding;
    __u64 value;
};

/* The start of every key in an aggregation table. The tuple's fields follow. */
struct aggregation_key {
    __u16 aggregation; /* index in the script */
    __u16 cpu;
    __u32 bucket; /* of the quantizing functions, else 0 */
};

/* The values of the map `probe_names`, keyed by probe id. */
struct probe_names {
    char parts[4][PROBE_NAME_BYTES]; /* provider, module, function, name */
    __u64 hashes[4];                 /* of each whole part: what self->x[probefunc] is keyed by */
};
