/* Signals, and what the proc provider says about them. */

inline int SIGHUP = 1;
inline int SIGINT = 2;
inline int SIGQUIT = 3;
inline int SIGILL = 4;
inline int SIGTRAP = 5;
inline int SIGABRT = 6;
inline int SIGIOT = 6;
inline int SIGBUS = 7;
inline int SIGFPE = 8;
inline int SIGKILL = 9;
inline int SIGUSR1 = 10;
inline int SIGSEGV = 11;
inline int SIGUSR2 = 12;
inline int SIGPIPE = 13;
inline int SIGALRM = 14;
inline int SIGTERM = 15;
inline int SIGSTKFLT = 16;
inline int SIGCHLD = 17;
inline int SIGCLD = 17;
inline int SIGCONT = 18;
inline int SIGSTOP = 19;
inline int SIGTSTP = 20;
inline int SIGTTIN = 21;
inline int SIGTTOU = 22;
inline int SIGURG = 23;
inline int SIGXCPU = 24;
inline int SIGXFSZ = 25;
inline int SIGVTALRM = 26;
inline int SIGPROF = 27;
inline int SIGWINCH = 28;
inline int SIGIO = 29;
inline int SIGPOLL = 29;
inline int SIGPWR = 30;
inline int SIGSYS = 31;
inline int SIGRTMIN = 34;
inline int SIGRTMAX = 64;

/* Values of si_code. */
inline int SI_TKILL = -6;
inline int SI_SIGIO = -5;
inline int SI_ASYNCIO = -4;
inline int SI_MESGQ = -3;
inline int SI_TIMER = -2;
inline int SI_QUEUE = -1;
inline int SI_USER = 0;
inline int SI_KERNEL = 128;
inline int SEGV_MAPERR = 1;
inline int SEGV_ACCERR = 2;

/* The same for SIGCHLD, and proc:::exit's argument. */
inline int CLD_EXITED = 1;
inline int CLD_KILLED = 2;
inline int CLD_DUMPED = 3;
inline int CLD_TRAPPED = 4;
inline int CLD_STOPPED = 5;
inline int CLD_CONTINUED = 6;

/* proc:::fault's first argument. */
inline int FLTILL = 1;
inline int FLTBPT = 3;
inline int FLTACCESS = 5;
inline int FLTBOUNDS = 6;
inline int FLTFPE = 9;

/* Linux's own siginfo_t keeps most of these in unions, behind macros. */
typedef struct signalinfo {
    int si_signo;
    int si_errno;
    int si_code;
    pid_t si_pid;
    uid_t si_uid;
    int si_status;
    uintptr_t si_addr;
} signalinfo_t;

translator signalinfo_t < struct kernel_siginfo *S > {
    si_signo = S->si_signo;
    si_errno = S->si_errno;
    si_code = S->si_code;
    si_pid = S->_sifields._kill._pid;
    si_uid = S->_sifields._kill._uid;
    si_status = S->_sifields._sigchld._status;
    si_addr = (uintptr_t)S->_sifields._sigfault._addr;
};
