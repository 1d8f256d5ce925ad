/* The providers that are no language's, in the order in which their probes are numbered and listed.
 */
#include "providers/provider.h"

extern const struct provider dtrace_provider;
extern const struct provider pid_provider;
extern const struct provider usdt_provider;
extern const struct provider syscall_provider;
extern const struct provider profile_provider;
extern const struct provider proc_provider;
extern const struct provider sched_provider;
extern const struct provider io_provider;
extern const struct provider tcp_provider;
extern const struct provider udp_provider;
extern const struct provider ip_provider;
extern const struct provider mib_provider;
extern const struct provider sysinfo_provider;
extern const struct provider vminfo_provider;
extern const struct provider fsinfo_provider;
extern const struct provider lockstat_provider;
extern const struct provider plockstat_provider;
extern const struct provider sdt_provider;
extern const struct provider fbt_provider;

const struct provider *const providers[] = {
    &dtrace_provider,    &pid_provider,    &usdt_provider,   &syscall_provider,
    &profile_provider,   &proc_provider,   &sched_provider,  &io_provider,
    &tcp_provider,       &udp_provider,    &ip_provider,     &mib_provider,
    &sysinfo_provider,   &vminfo_provider, &fsinfo_provider, &lockstat_provider,
    &plockstat_provider, &sdt_provider,    &fbt_provider,    NULL,
};
