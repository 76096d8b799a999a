#include "symbolize/cache/kernel_store.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "symbolize/cache/cache_record.h"

static const struct cache_format format = { .magic = "lsprofd kernel 1 " VERSION,
					    .extension = "kernel",
					    .max_size = 32 * MIB };

static bool key_make(struct cache_key *ret)
{
	_cleanup_(vector_freep) struct buffer boot = {};

	if (io_read_file("/proc/sys/kernel/random/boot_id", 4 * KIB, &boot) || !boot.count)
		return false;
	*ret = (struct cache_key){ .build_id.size = MIN(boot.count, MAX_BUILD_ID_SIZE) };
	memcpy(ret->build_id.bytes, boot.items, ret->build_id.size);
	return true;
}

bool kernel_store_load(struct cache_folder *folder, struct kallsyms *table)
{
	_cleanup_(vector_freep) struct buffer body = {};
	uint64_t start = kallsyms_text_start(), size;
	_cleanup_(closep) int fd = -1;
	struct cache_key key;
	struct cursor data;

	if (start && key_make(&key))
		fd = cache_records_open(folder, &format, &key, 0);
	if (fd < 0 || !cache_record_read(fd, &format, &key, &body))
		return false;
	data = cursor_over(body.items, body.count);
	size = cursor_u32(&data);
	if (!packed_symbols_decode(data, &table->built_in))
		return false;
	table->text_start = start;
	table->text_end = start + size;
	return true;
}

/* Symbols that cannot be stored are only read again, so errors are of no interest. */
void kernel_store_save(struct cache_folder *folder, const struct kallsyms *table)
{
	_cleanup_(vector_freep) struct buffer body = {};
	uint32_t size = table->text_end - table->text_start;
	struct cache_key key;

	if (!kallsyms_has_built_in(table) || !key_make(&key))
		return;
	buffer_append(&body, &size, sizeof(size));
	packed_symbols_encode(&table->built_in, &body);
	/* In a small cache, they would push out what costs more to make again. */
	if (body.count <= folder->limit / 8)
		cache_record_append(folder, &format, &key, &body, O_CREAT | O_TRUNC);
}
