/* Names that scripts from Solaris, macOS and FreeBSD use, with their nearest meaning on Linux. */

inline uint64_t machtimestamp = timestamp;

/* A script that reads a member with this value gets a notice. */
inline int NOT_ON_LINUX = 0;

typedef struct in6_addr in6_addr_t;

inline int B_FALSE = 0;
inline int B_TRUE = 1;

/* arg4 of the ERROR probe. */
inline int DTRACEFLT_UNKNOWN = 0;
inline int DTRACEFLT_BADADDR = 1;
inline int DTRACEFLT_BADALIGN = 2;
inline int DTRACEFLT_ILLOP = 3;
inline int DTRACEFLT_DIVZERO = 4;
inline int DTRACEFLT_NOSCRATCH = 5;
inline int DTRACEFLT_KPRIV = 6;
inline int DTRACEFLT_UPRIV = 7;
inline int DTRACEFLT_TUPOFLOW = 8;
inline int DTRACEFLT_BADSTACK = 9;
inline int DTRACEFLT_BADSIZE = 10;
inline int DTRACEFLT_BADINDEX = 11;
