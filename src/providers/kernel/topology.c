/* Copies each CPU's package and NUMA node from sysfs into a map. */
#include "providers/kernel/topology.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/procfs.h"
#include "providers/kernel/cpu_information.h"

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d"

static int package_of(int cpu)
{
    return (int)procfs_number("", 0, CPU_FOLDER "/topology/physical_package_id", cpu);
}

static int node_of(int cpu)
{
    char pattern[128];
    glob_t found = {0};
    int node = 0;

    snprintf(pattern, sizeof(pattern), CPU_FOLDER "/node[0-9]*", cpu);
    if (glob(pattern, 0, NULL, &found) == 0)
        node = atoi(string_basename(found.gl_pathv[0]) + strlen("node"));
    globfree(&found);
    return node;
}

bool topology_publish(struct host *host, struct error *error)
{
    if (!host->uses_map(host, "cpus"))
        return true;

    int map_fd = host->map_fd(host, "cpus", error);
    int count = MIN(libbpf_num_possible_cpus(), CPU_LIMIT);

    for (int cpu = 0; map_fd >= 0 && cpu < count; cpu++) {
        struct cpu_information value = {
            .id = cpu, .package = package_of(cpu), .node = node_of(cpu)};

        if (bpf_map_update_elem(map_fd, &cpu, &value, BPF_ANY) != 0)
            return error_set_errno(error, "can't describe CPU %d to the kernel", cpu);
    }
    return map_fd >= 0;
}
