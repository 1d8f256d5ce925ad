/* The HTTP server, which has a process of its own and no privileges. */
#pragma once

/*
 * Serves until the channel closes. Its first message there is an int: 0 once it is confined, or
 * else an errno.
 */
_Noreturn void server_run(int socket_fd, int channel_fd);
