/* Lists a process's executable mappings, and marks memory that lies where a file's code would. */
#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/inspect/opener_child.h"
#include "daemon/inspect/proc_maps.h"

#define MAX_SCAN_TEXT (16 * MIB)

struct scan {
	struct buffer *text;
	struct map_line last_file; /* its path is not valid */
	struct u64_vector since; /* where the lines of read-only memory after it are in the text */
};

/* A loader maps a file from its start. Memory before any other part of it has taken a part's place.
 */
static void file_note(struct scan *scan, const struct map_line *line)
{
	const struct map_entry *last = &scan->last_file.entry, *entry = &line->entry;

	if (entry->offset || (entry->inode == last->inode && entry->device == last->device))
		vector_foreach(position, &scan->since)
			scan->text->items[*position] = MAP_MARK_REMAPPED;
	scan->since.count = 0;
	scan->last_file = *line;
}

static void code_add(struct scan *scan, const struct map_line *line, const char *text)
{
	bool may_be_copy = !line->is_writable && map_entry_is_memory(&line->entry);
	bool continues_code =
		scan->last_file.is_executable && scan->last_file.entry.end == line->entry.start;

	if (may_be_copy)
		vector_push(&scan->since, scan->text->count);
	vector_push(scan->text, may_be_copy && continues_code ? MAP_MARK_REMAPPED : ' ');
	buffer_append_string(scan->text, text);
	vector_push(scan->text, '\n');
}

int maps_scan(uint32_t tid, struct buffer *text, uint64_t *context)
{
	_cleanup_(freep) char *link = xasprintf("/proc/%u/exe", tid);
	_cleanup_(fclosep) FILE *maps = maps_open(tid);
	struct scan scan = { .text = text };
	char raw[MAP_LINE_SIZE] = "";
	struct map_line line;
	bool has_code = false;

	if (!maps || readlink(link, raw, PATH_MAX) < 0)
		return -errno;
	buffer_append(text, raw, strlen(raw) + 1);
	while (text->count < MAX_SCAN_TEXT && map_line_read(maps, raw, &line)) {
		if (map_entry_is_file(&line.entry))
			file_note(&scan, &line);
		if (line.is_executable)
			code_add(&scan, &line, raw);
		if (!*context && is_context_mapping(line.entry.path))
			*context = line.entry.start;
		has_code |= line.is_executable;
	}
	vector_free(&scan.since);
	/* If the process has gone meanwhile, the list is cut short. */
	return has_code && readlink(link, raw, PATH_MAX) >= 0 ? 0 : -ESRCH;
}
