#include "preload/loaded.h"

#include <sys/param.h>

const Elf64_Phdr *loaded_segment(const struct dl_phdr_info *info, uint32_t type, uintptr_t address)
{
	for (const Elf64_Phdr *header = info->dlpi_phdr;
	     header < info->dlpi_phdr + info->dlpi_phnum; header++)
		if (header->p_type == type &&
		    address - info->dlpi_addr - header->p_vaddr < header->p_memsz)
			return header;
	return NULL;
}

static uint64_t dynamic_value(const struct dl_phdr_info *info, int64_t tag)
{
	const Elf64_Dyn *entry = NULL;

	for (size_t i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
			entry = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader has added the base to a table's address, unless the dynamic section is read-only. */
static void *dynamic_table(const struct dl_phdr_info *info, int64_t tag)
{
	uintptr_t value = dynamic_value(info, tag);

	if (value && !loaded_segment(info, PT_LOAD, value))
		value += info->dlpi_addr;
	return value && loaded_segment(info, PT_LOAD, value) ? (void *)value : NULL;
}

/* Only a hash table tells the count. In GNU's, the last symbol ends the last chain. */
size_t loaded_symbol_count(const struct dl_phdr_info *info)
{
	const uint32_t *classic = dynamic_table(info, DT_HASH);
	const struct {
		uint32_t bucket_count, first_symbol, filter_size, filter_shift;
		uint64_t filter[];
	} *gnu = dynamic_table(info, DT_GNU_HASH);
	const uint32_t *buckets;
	size_t last = 0;

	if (!gnu)
		return classic ? classic[1] : 0;
	buckets = (const void *)(gnu->filter + gnu->filter_size);
	for (size_t i = 0; i < gnu->bucket_count; i++)
		last = MAX(last, buckets[i]);
	if (!last)
		return 0;
	while (!(buckets[gnu->bucket_count + last - gnu->first_symbol] & 1))
		last++;
	return last + 1;
}

static struct relocations relocations_find(const struct dl_phdr_info *info, int64_t tag,
					   int64_t size_tag, size_t skipped)
{
	const Elf64_Rela *items = dynamic_table(info, tag);
	size_t count = items ? dynamic_value(info, size_tag) / sizeof(*items) : 0;

	return skipped < count ? (struct relocations){ items + skipped, count - skipped } :
				 (struct relocations){};
}

struct loaded loaded_read(const struct dl_phdr_info *info)
{
	return (struct loaded){
		.info = info,
		.symbols = dynamic_table(info, DT_SYMTAB),
		.names = dynamic_table(info, DT_STRTAB),
		.of_data = relocations_find(info, DT_RELA, DT_RELASZ,
					    dynamic_value(info, DT_RELACOUNT)),
		.of_calls = relocations_find(info, DT_JMPREL, DT_PLTRELSZ, 0),
	};
}
