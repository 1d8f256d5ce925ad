#!/usr/bin/env -S sonde -s
/*
 * Which code opens each TCP connection: Java methods, PHP lines and native functions alike.
 * Usage: connect_callers.d -p PID
 */
#pragma D option quiet

tcp:::connect-request
/pid == $target/
{
    @connections[args[2]->ip_daddr, args[4]->tcp_dport, ustack(24)] = count();
}

END
{
    printa("%s port %d, %@d times from:%k\n", @connections);
}
