/* See patches.h. */
#include "inject/patches.h"

#include <assert.h>
#include <string.h>
#include <sys/stat.h>

#include "abi/journal.h"
#include "arch/trampoline.h"
#include "inject/hops.h"
#include "inject/mapping.h"

bool patches_reserve(struct patches *patches, size_t count, struct error *error)
{
    size_t entries = MIN(count, (size_t)JOURNAL_CAPACITY);

    return patches->journal.memory ||
           shared_open(&patches->journal, JOURNAL_NAME,
                       sizeof(struct journal) + entries * sizeof(struct journal_entry),
                       SHARED_READ_ONLY, error);
}

static bool map_journal(struct patches *patches, struct stopped *stopped, struct error *error)
{
    if (!patches_reserve(patches, 1, error))
        return false;
    return patches->journal_address != 0 ||
           shared_map(&patches->journal, stopped, &patches->journal_address, error);
}

bool patches_apply(struct patches *patches, struct stopped *stopped, uint64_t address,
                   const void *bytes, size_t size, struct error *error)
{
    assert(size <= JOURNAL_PATCH_BYTES);
    if (!map_journal(patches, stopped, error))
        return false;

    struct journal *journal = patches->journal.memory;
    struct journal_entry entry = {address, size};
    size_t capacity =
        MIN((patches->journal.size - sizeof(*journal)) / sizeof(entry), (size_t)JOURNAL_CAPACITY);

    if (journal->count == capacity)
        return error_set(error, "can't make more than %zu patches in a process", capacity);
    if (!stopped_read(stopped, address, entry.original, size, error))
        return false;
    memcpy(entry.patched, bytes, size);
    journal->entries[journal->count] = entry;
    __atomic_store_n(&journal->count, journal->count + 1, __ATOMIC_RELEASE);
    return stopped_write(stopped, address, bytes, size, error);
}

static bool is_in_place(const struct stopped *stopped, const struct journal_entry *entry)
{
    uint8_t current[JOURNAL_PATCH_BYTES];
    struct error unmapped;

    return entry->size <= sizeof(current) &&
           stopped_read(stopped, entry->address, current, entry->size, &unmapped) &&
           memcmp(current, entry->patched, entry->size) == 0;
}

/* What a hop is undone to: a jump to an instruction within a short jump's reach. */
static bool leads_back(const struct journal_entry *entry)
{
    uint8_t short_jump[TRAMPOLINE_JUMP_BYTES];

    return entry->size == TRAMPOLINE_JUMP_BYTES && trampoline_is_jump(entry->original) &&
           trampoline_encode_short_jump(
               short_jump, trampoline_jump_target(entry->original, entry->address), entry->address);
}

bool patches_undo_listed(const struct stopped *stopped, uint64_t journal, struct hops *undone_hops,
                         struct error *error)
{
    uint64_t entries = journal + offsetof(struct journal, entries);
    struct journal header;

    if (!stopped_read(stopped, journal, &header, sizeof(header), error))
        return false;
    for (uint64_t i = MIN(header.count, (uint64_t)JOURNAL_CAPACITY); i-- > 0;) {
        struct journal_entry entry, hop;

        if (!stopped_read(stopped, entries + i * sizeof(entry), &entry, sizeof(entry), error))
            return false;

        bool has_hop = entry.size == TRAMPOLINE_SHORT_JUMP_BYTES && i > 0;

        /* Code that has been mapped there since could match so few bytes by chance. */
        if (has_hop &&
            !(stopped_read(stopped, entries + (i - 1) * sizeof(hop), &hop, sizeof(hop), error) &&
              is_in_place(stopped, &hop)))
            continue;
        if (!is_in_place(stopped, &entry))
            continue;
        if (!stopped_write(stopped, entry.address, entry.original, entry.size, error))
            return false;
        if (leads_back(&entry))
            vector_push(undone_hops, entry.address);
    }
    return true;
}

static bool undo_journal(struct stopped *stopped, const struct found_mapping *journal,
                         struct error *error)
{
    struct hops hops = {0};
    bool ok = patches_undo_listed(stopped, journal->address, &hops, error);

    if (ok)
        hops_erase(stopped, &hops);
    vector_close(&hops);
    return ok && mapping_remove(stopped, journal->address, journal->size, error);
}

bool patches_undo(struct patches *patches, struct stopped *stopped, struct error *error)
{
    struct found_mappings journals = {0};
    struct stat file;

    if (!patches->journal.memory)
        return true;
    if (fstat(patches->journal.fd, &file) != 0)
        return error_set_errno(error, "can't find the journal of patches");

    bool ok = mapping_find(stopped->process, JOURNAL_NAME, &journals, error);

    vector_for_each(journal, &journals)
        if (ok && journal->inode == file.st_ino)
            ok = undo_journal(stopped, journal, error);
    vector_close(&journals);
    patches->journal_address = 0;
    return ok;
}

bool patches_undo_abandoned(struct stopped *stopped, struct error *error)
{
    struct found_mappings journals = {0};
    bool ok = mapping_find(stopped->process, JOURNAL_NAME, &journals, error);

    vector_for_each(journal, &journals)
        if (ok && shared_is_abandoned(stopped, journal->address))
            ok = undo_journal(stopped, journal, error);
    vector_close(&journals);
    return ok;
}

void patches_close(struct patches *patches)
{
    shared_close(&patches->journal);
    patches->journal_address = 0;
}
