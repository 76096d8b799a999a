/* Reads a process's memory, and the context that it publishes there under OTEP 4719. */
#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/inspect/opener_child.h"

#define CONTEXT_SIGNATURE "OTEL_CTX"
#define CONTEXT_VERSION 2
#define MAX_READ_TRIES 4

struct context_header {
	char signature[8];
	uint32_t version;
	uint32_t size;
	uint64_t published_at; /* 0 during an update */
	uint64_t payload;
};

int memory_open(uint32_t tid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/mem", tid);

	return open(path, O_RDONLY | O_CLOEXEC);
}

bool is_context_mapping(const char *name)
{
	return text_after(name, "/memfd:" CONTEXT_SIGNATURE) ||
	       text_after(name, "[anon:" CONTEXT_SIGNATURE) ||
	       text_after(name, "[anon_shmem:" CONTEXT_SIGNATURE);
}

static uint64_t context_find(uint32_t tid)
{
	_cleanup_(fclosep) FILE *maps = maps_open(tid);
	char line[PATH_MAX + 128];

	while (maps && fgets(line, sizeof(line), maps))
		if (is_context_mapping(line + strcspn(line, "/[")))
			return strtoull(line, NULL, 16);
	return 0;
}

int context_payload_read(uint32_t tid, uint64_t *address, struct buffer *out)
{
	_cleanup_(closep) int memory = -1;
	struct context_header before, after;

	*address = *address ?: context_find(tid);
	if (!*address)
		return -ENOENT;
	memory = memory_open(tid);
	for (int i = 0; i < MAX_READ_TRIES; i++) {
		if (!io_read_or_zero(memory, &before, sizeof(before), *address) ||
		    memcmp(before.signature, CONTEXT_SIGNATURE, sizeof(before.signature)) != 0 ||
		    before.version != CONTEXT_VERSION || before.size > OPENER_MAX_CONTEXT)
			break;
		vector_reserve(out, before.size);
		if (before.published_at &&
		    io_read_or_zero(memory, out->items, before.size, before.payload) &&
		    io_read_or_zero(memory, &after, sizeof(after), *address) &&
		    memcmp(&before, &after, sizeof(before)) == 0) {
			out->count = before.size;
			return 0;
		}
	}
	*address = 0;
	return -EINVAL;
}
