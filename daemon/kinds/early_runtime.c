#include "daemon/kinds/early_runtime.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/host/files/tables.h"

#define READ_TIMEOUT (2 * SECOND)
#define MAX_PROCESSES 8

/* Returns a mapping whose file has been read, or NULL. @pid is 0 for a file that is not mapped. */
static struct mapping *file_read(const struct map_entry *entry, uint32_t pid,
				 struct pipeline *pipeline, uint64_t deadline)
{
	struct host *host = pipeline_host(pipeline);
	struct mapping_route route = {
		.root.tid = pid, .start = entry->start, .end = entry->end, .time = clock_now()
	};
	struct mapping *mapping;

	if (!entry->path || entry->path[0] != '/')
		return NULL;
	mapping = mapping_create(&host->mappings, entry, route.time);
	while (!mapping_prepare(&host->tables, mapping, &route) && clock_now() < deadline)
		pipeline_turn(pipeline, deadline);
	if (mapping->file && mapping->file->facts.format)
		return mapping;
	mapping_unref(&host->mappings, mapping);
	return NULL;
}

static void files_expect(const struct map_entry *executable, const struct map_entry *loaded,
			 uint32_t pid, struct pipeline *pipeline, uint64_t deadline)
{
	struct mapping *program = file_read(executable, pid, pipeline, deadline), *library = NULL;
	struct host *host = pipeline_host(pipeline);

	if (!program)
		return;
	runtimes_suspect(&host->runtimes, executable->path);
	if (!program->file->facts.interpreter.runtime.kind)
		library = file_read(loaded, pid, pipeline, deadline);
	runtimes_expect_unseen(&host->runtimes, program->file, (library ?: program)->file);
	if (library)
		mapping_unref(&host->mappings, library);
	mapping_unref(&host->mappings, program);
}

void early_runtime_of_files(const struct map_entry *program, const struct map_entry *library,
			    struct pipeline *pipeline)
{
	if (program->path)
		runtimes_suspect(&pipeline_host(pipeline)->runtimes, program->path);
	files_expect(program, library, 0, pipeline, clock_now() + READ_TIMEOUT);
}

/* @text is from opener_scan(). */
static void scanned_expect(struct buffer *text, uint32_t pid, struct pipeline *pipeline,
			   uint64_t deadline)
{
	char *executable = buffer_string(text), *rest = executable + strlen(executable) + 1;
	struct map_entry entry, program = {}, library = {};

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (!map_entry_parse(line, &entry))
			continue;
		if (text_equal(entry.path, executable))
			program = entry;
		else if (!library.path && runtime_by_file_name(entry.path))
			library = entry;
	}
	if (library.path || runtime_by_file_name(executable))
		files_expect(&program, &library, pid, pipeline, deadline);
}

void early_runtimes_of_processes(const struct u32_vector *pids, struct pipeline *pipeline)
{
	struct opener opener = { .helper = &pipeline_host(pipeline)->inspector.helper };
	uint64_t deadline = clock_now() + READ_TIMEOUT;

	for (size_t i = 0; i < MIN(pids->count, MAX_PROCESSES) && clock_now() < deadline; i++) {
		_cleanup_(vector_freep) struct buffer text = {};

		if (opener_scan(&opener, pids->items[i], &text) == 0)
			scanned_expect(&text, pids->items[i], pipeline, deadline);
	}
	opener_close(&opener);
}
