/* Processes, threads and CPUs as the Dynamic Tracing Guide describes them, from Linux's own. */

extern pid_t task_pid(struct task_struct *);
extern pid_t task_tid(struct task_struct *);
extern pid_t task_pid_number(struct pid *);
extern char *process_arguments(struct task_struct *);
extern int process_argument_count(struct task_struct *);
extern struct pt_regs *process_registers(struct task_struct *);
extern cpuinfo_t *cpu_information(struct task_struct *);

typedef int processorid_t;
typedef int psetid_t;
typedef int chipid_t;
typedef int lgrp_id_t;

/* As in providers/kernel/cpu_information.h. */
typedef struct cpuinfo {
    processorid_t cpu_id;
    psetid_t cpu_pset;
    chipid_t cpu_chip;
    lgrp_id_t cpu_lgrp;
} cpuinfo_t;

inline cpuinfo_t *curcpu = cpu_information(curthread);
inline psetid_t pset = 0;
inline chipid_t chip = curcpu->cpu_chip;
inline lgrp_id_t lgrp = curcpu->cpu_lgrp;

typedef struct timestruc {
    int64_t tv_sec;
    long tv_nsec;
} timestruc_t;

/* A member that a translator leaves out has no meaning on Linux, and using it is an error. */
typedef struct psinfo {
    int pr_flag;
    int pr_nlwp;
    pid_t pr_pid;
    pid_t pr_ppid;
    pid_t pr_pgid;
    pid_t pr_sid;
    uid_t pr_uid;
    uid_t pr_euid;
    gid_t pr_gid;
    gid_t pr_egid;
    uintptr_t pr_addr;
    size_t pr_size;
    size_t pr_rssize;
    dev_t pr_ttydev;
    timestruc_t pr_start;
    char pr_fname[16];
    string pr_psargs;
    int pr_argc;
    uintptr_t pr_argv;
    uintptr_t pr_envp;
    char pr_dmodel;
    id_t pr_taskid;
    id_t pr_projid;
    id_t pr_poolid;
    id_t pr_zoneid;
} psinfo_t;

inline char PR_MODEL_ILP32 = 1;
inline char PR_MODEL_LP64 = 2;

inline int process_word_size[struct task_struct *T] =
    T->mm != NULL && T->mm->start_stack >> 32 == 0 ? 4 : 8;

translator psinfo_t < struct task_struct *T > {
    pr_flag = T->flags & 0x00200000 /* PF_KTHREAD */ ? PR_ISSYS : 0;
    pr_nlwp = T->signal->nr_threads;
    pr_pid = T->tgid ? task_pid(T) : 0; /* the test makes a bad T a fault */
    pr_ppid = task_pid(T->real_parent);
    pr_pgid = task_pid_number(T->signal->pids[PIDTYPE_PGID]);
    pr_sid = task_pid_number(T->signal->pids[PIDTYPE_SID]);
    pr_uid = T->real_cred->uid.val;
    pr_euid = T->real_cred->euid.val;
    pr_gid = T->real_cred->gid.val;
    pr_egid = T->real_cred->egid.val;
    pr_addr = (uintptr_t)T->group_leader;
    pr_ttydev = T->signal->tty == NULL ? (dev_t)-1 :
        (T->signal->tty->driver->major << 20) + T->signal->tty->driver->minor_start +
        T->signal->tty->index;
    pr_fname = T->group_leader->comm;
    pr_psargs = stringof(process_arguments(T));
    pr_argc = process_argument_count(T);
    pr_argv = T->mm == NULL ? 0 : T->mm->start_stack + process_word_size[T];
    pr_envp = T->mm == NULL ? 0 :
        T->mm->start_stack + (process_argument_count(T) + 2) * process_word_size[T];
    pr_dmodel = process_word_size[T] == 4 ? PR_MODEL_ILP32 : PR_MODEL_LP64;
    pr_taskid = NOT_ON_LINUX;
    pr_projid = NOT_ON_LINUX;
    pr_poolid = NOT_ON_LINUX;
    pr_zoneid = 0;
};

typedef struct lwpsinfo {
    int pr_flag;
    pid_t pr_lwpid;
    uintptr_t pr_addr;
    uintptr_t pr_wchan;
    char pr_stype;
    char pr_state;
    char pr_sname;
    char pr_nice;
    short pr_syscall;
    char pr_oldpri;
    char pr_cpu;
    int pr_pri;
    string pr_clname;
    char pr_name[16];
    processorid_t pr_onpro;
    processorid_t pr_bindpro;
    psetid_t pr_bindpset;
} lwpsinfo_t;

inline int PR_STOPPED = 0x0001;
inline int PR_ASLEEP = 0x0010;
inline int PR_ISSYS = 0x1000;

inline char SSLEEP = 1;
inline char SRUN = 2;
inline char SZOMB = 3;
inline char SSTOP = 4;
inline char SIDL = 5;
inline char SONPROC = 6;
inline char SWAIT = 7;

/* Linux does not record what kind of object a thread sleeps on, so pr_stype is SOBJ_NONE. */
inline char SOBJ_NONE = 0;
inline char SOBJ_MUTEX = 1;
inline char SOBJ_RWLOCK = 2;
inline char SOBJ_CV = 3;
inline char SOBJ_SEMA = 4;
inline char SOBJ_USER = 5;
inline char SOBJ_USER_PI = 6;
inline char SOBJ_SHUTTLE = 7;

inline char thread_state[struct task_struct *T] =
    T->exit_state != 0 ? SZOMB :
    T->__state & 0x000c /* stopped or traced */ ? SSTOP :
    T->__state & 0x0800 /* TASK_NEW */ ? SIDL :
    T->__state & ~0x0200 /* TASK_WAKING */ ? SSLEEP :
    T->on_cpu ? SONPROC : SRUN;

translator lwpsinfo_t < struct task_struct *T > {
    pr_flag = (T->flags & 0x00200000 /* PF_KTHREAD */ ? PR_ISSYS : 0) |
        (T->__state & 0x000c ? PR_STOPPED : 0) | (T->__state & 0x0001 ? PR_ASLEEP : 0);
    pr_lwpid = T->pid ? task_tid(T) : 0;
    pr_addr = (uintptr_t)T;
    pr_wchan = NOT_ON_LINUX;
    pr_stype = NOT_ON_LINUX;
    pr_state = thread_state[T];
    /* The letters of ps. */
    pr_sname = T->exit_state != 0 ? 'Z' : T->__state & 0x000c ? 'T' : T->__state & 0x0400 ? 'I' :
        T->__state & 0x0002 ? 'D' : T->__state & 0x0001 ? 'S' : 'R';
    pr_nice = T->static_prio - 120;
    pr_syscall = T->mm == NULL ? -1 : system_call_number[process_registers(T)];
    pr_pri = T->prio;
    pr_clname = T->policy == 1 ? "FF" : T->policy == 2 ? "RR" : T->policy == 3 ? "B" :
        T->policy == 5 ? "IDL" : T->policy == 6 ? "DLN" : "TS";
    pr_name = T->comm;
    pr_onpro = T->thread_info.cpu;
    pr_bindpro = T->nr_cpus_allowed == 1 ? T->thread_info.cpu : -1;
    pr_bindpset = -1;
};

inline psinfo_t *curpsinfo = xlate <psinfo_t *> (curthread);
inline lwpsinfo_t *curlwpsinfo = xlate <lwpsinfo_t *> (curthread);
inline string execargs = stringof(process_arguments(curthread));

/* Solaris scripts print these. */
inline string zonename = "global";
