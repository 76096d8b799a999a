/*
 * The built-in kernel's symbols on disk, for one boot. They are stored as distances from the start
 * of the kernel's text, so the file does not tell where the kernel lies.
 */
#pragma once

#include "symbolize/cache/cache_folder.h"
#include "symbolize/names/kallsyms.h"

/*
 * Returns whether it has given @table, which has none yet, the built-in symbols. It gives none
 * while /proc/kallsyms hides addresses from this process.
 */
bool kernel_store_load(struct cache_folder *folder, struct kallsyms *table);

void kernel_store_save(struct cache_folder *folder, const struct kallsyms *table);
