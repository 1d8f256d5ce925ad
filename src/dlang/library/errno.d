/* The values of errno that only the kernel knows. Those of <errno.h> come from build.cmake. */

/* A system call that a signal interrupts returns one of these, and is restarted or gives EINTR. */
inline int ERESTARTSYS = 512;
inline int ERESTARTNOINTR = 513;
inline int ERESTARTNOHAND = 514;
inline int ERESTART_RESTARTBLOCK = 516;
