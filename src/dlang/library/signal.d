/* Signals, and what the proc provider says about them. */

/* The others come from <signal.h>, by way of build.cmake. */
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
