#include "daemon/kinds/heap/allocators.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/inspect/proc_maps.h"
#include "symbolize/sandbox/reader.h"

#define MAX_MAPPINGS 2048

/* A file that cannot be read may be the allocator, so the search ends after a few. */
#define MAX_FAILURES 4

static int mapping_open(struct opener *opener, uint32_t pid, const struct map_entry *entry,
			struct open_file *ret)
{
	struct open_request request = { .root.tid = pid,
					.start = entry->start,
					.end = entry->end,
					.device = entry->device,
					.inode = entry->inode,
					.mapped_at = clock_read(CLOCK_REALTIME) };
	struct opened opened = {};

	snprintf(request.path, sizeof(request.path), "%.*s", map_path_length(entry->path),
		 entry->path);
	ret->fd = opener_open(opener, &request, &opened);
	ret->id = opened.id;
	return MIN(ret->fd, 0);
}

static int mapping_search(struct opener *opener, uint32_t pid, const struct map_entry *entry,
			  struct allocators *found)
{
	_cleanup_(vector_freep) struct allocator_sites sites = {};
	struct allocator allocator = { .bias = entry->start - entry->offset };
	struct open_file file;
	int err = mapping_open(opener, pid, entry, &file) ?:
			  reader_read_allocator(opener->helper, &file, &sites);

	vector_foreach(site, &sites) {
		if (err || site->offset - entry->offset >= entry->end - entry->start)
			continue;
		vector_push(&allocator.offsets, site->offset);
		vector_push(&allocator.roles, (uint32_t)site->role);
	}
	if (!allocator.offsets.count) {
		closep(&file.fd);
		return err;
	}
	allocator.file = file.fd;
	allocator.name = xstrdup(text_base_name(entry->path));
	vector_push(found, allocator);
	return 0;
}

static char *failure_describe(const struct map_entry *entry, int err)
{
	return xasprintf("cannot look for an allocator in %s: %s", entry->path,
			 err == -EFBIG ? "it has too much code to probe" : reader_explain(err));
}

static size_t sites_count(const struct allocators *allocators)
{
	size_t count = 0;

	vector_foreach(allocator, allocators)
		count += allocator->offsets.count;
	return count;
}

/* @lines is from opener_scan(). */
static char *mappings_search(struct opener *opener, uint32_t pid, char *lines,
			     struct allocators *ret)
{
	size_t mappings = 0, failures = 0;
	struct map_entry entry;

	for (char *line; (line = strsep(&lines, "\n"));) {
		_cleanup_(freep) char *failure = NULL;
		int err;

		if (!map_entry_parse(line, &entry) || !map_entry_is_file(&entry))
			continue;
		if (++mappings > MAX_MAPPINGS)
			return xasprintf("it has more than %d mappings of code", MAX_MAPPINGS);
		err = mapping_search(opener, pid, &entry, ret);
		if (sites_count(ret) > MAX_PROBE_SITES)
			return xasprintf("its allocators need more than %d probes",
					 MAX_PROBE_SITES);
		if (!err)
			continue;
		failure = failure_describe(&entry, err);
		if (++failures > MAX_FAILURES)
			return TAKE_PTR(failure);
		log_line("%s", failure);
	}
	if (ret->count)
		return NULL;
	return xstrdup(
		"no allocator was found in it, since no file of its code has the symbols malloc and free, as in a Go program or a stripped static one");
}

char *allocators_find(struct helper *helper, uint32_t pid, struct allocators *ret)
{
	_cleanup_(opener_close) struct opener opener = { .helper = helper };
	_cleanup_(vector_freep) struct buffer text = {};
	int err = opener_scan(&opener, pid, &text);
	char *executable;

	if (err == -ESRCH || err == -ENOENT)
		return xstrdup("it is a kernel thread, or its first thread has exited");
	if (err)
		return xasprintf("cannot read its mappings: %s", error_text(err));
	executable = buffer_string(&text);
	return mappings_search(&opener, pid, executable + strlen(executable) + 1, ret);
}

void allocators_deinit(struct allocators *allocators)
{
	vector_foreach(allocator, allocators) {
		close(allocator->file);
		free(allocator->name);
		vector_free(&allocator->offsets);
		vector_free(&allocator->roles);
	}
	vector_free(allocators);
}
