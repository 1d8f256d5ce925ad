#!/usr/bin/env -S sonde -s
/*
 * The 5 stacks that first touch the most memory: Java methods, PHP lines and native functions
 * alike. Usage: fault_callers.d -p PID
 */
#pragma D option quiet

vminfo:::zfod
/pid == $target/
{
    @faults[ustack(24)] = sum(arg0);
}

END
{
    trunc(@faults, 5);
    printa("%@d faults in:%k\n", @faults);
}
