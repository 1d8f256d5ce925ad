/* Loads BTF for the providers that have a probe for everything in it. */
#include "providers/kernel/modules.h"

#include <dirent.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "dlang/type.h"
#include "providers/kernel/names.h"

bool modules_load(struct kernel_modules *modules, struct host *host, struct error *error)
{
    if (modules->count)
        return true;

    struct btf *base = host->kernel_btf(host, error);

    if (!base)
        return false;
    vector_push(modules, (struct kernel_module){KERNEL_MODULE, base, .first_id = 1});

    DIR *folder = opendir("/sys/kernel/btf");

    if (!folder)
        return true;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || string_equals(entry->d_name, KERNEL_MODULE))
            continue;

        const char *name = arena_string(host->arena, entry->d_name);
        struct btf *btf = btf__load_module_btf(name, base);

        if (btf)
            vector_push(modules, (struct kernel_module){name, btf, btf__type_cnt(base)});
    }
    closedir(folder);
    return true;
}

void modules_close(struct kernel_modules *modules)
{
    for (size_t i = 1; i < modules->count; i++) {
        btf__free(modules->items[i].btf);
        if (modules->items[i].btf_fd > 0)
            close(modules->items[i].btf_fd);
    }
    vector_close(modules);
}

static bool describes_module(int btf_fd, const char *module)
{
    char name[64] = "";
    struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
    uint32_t size = sizeof(info);

    return bpf_obj_get_info_by_fd(btf_fd, &info, &size) == 0 && info.kernel_btf &&
           string_equals(name, module);
}

int modules_btf_fd(struct kernel_module *module)
{
    if (module->btf_fd || string_equals(module->name, KERNEL_MODULE))
        return module->btf_fd;
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        int fd = bpf_btf_get_fd_by_id(id);

        if (fd < 0)
            continue;
        if (describes_module(fd, module->name))
            return module->btf_fd = fd;
        close(fd);
    }
    return module->btf_fd = -1;
}

static const struct btf_type *btf_of(struct prototype prototype)
{
    return btf__type_by_id(prototype.module->btf, prototype.id);
}

static const struct type *import(struct prototype prototype, struct types *types, uint32_t id)
{
    return id ? type_from_btf(types, prototype.module->btf, id) : NULL;
}

unsigned prototype_parameter_count(struct prototype prototype)
{
    return prototype.module ? btf_vlen(btf_of(prototype)) : 0;
}

const struct type *prototype_parameter(struct prototype prototype, struct types *types,
                                       unsigned index)
{
    if (index >= prototype_parameter_count(prototype))
        return NULL;
    return import(prototype, types, btf_params(btf_of(prototype))[index].type);
}

const struct type *prototype_result(struct prototype prototype, struct types *types)
{
    return prototype.module ? import(prototype, types, btf_of(prototype)->type) : NULL;
}

const struct location *prototype_value(struct arena *arena, const struct type *type,
                                       const struct location *word)
{
    if (!type || type->kind != TYPE_INTEGER || type_size(type) >= sizeof(uint64_t))
        return word;
    return location_narrow(arena, word, type_size(type), type->is_signed);
}
