#include "daemon/samples/assemblies.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "symbolize/dotnet/methods.h"
#include "symbolize/sandbox/reader.h"

/* A sample waits this long for others, so that one reader names the methods of many. */
#define BATCH_DELAY (200 * MILLISECOND)

/* No more reads are queued than this, so that those behind them find larger batches. */
#define MAX_QUEUED_READS 4

#define MAX_TRIES 3

struct assembly_job {
	struct job job;
	struct host *host;
	struct u64_vector keys;
	struct find_request find;
	uint64_t changed_before; /* by CLOCK_REALTIME; for a file whose stamp is unknown */
	struct buffer request;
	struct buffer answers;
	int result;
};

static int files_read(struct assembly_job *read, const struct found_file *found, int count)
{
	/* What was found first must be the assembly, and not its PDB. */
	if (count <= 0 || found[0].path != read->find.paths + 1)
		return count < 0 ? count : -ENOENT;
	if (found[0].file.id.changed >= read->changed_before)
		return -ESTALE;
	return reader_read_methods(&read->host->inspector.helper, &found[0].file,
				   count > 1 ? &found[1].file : NULL, &read->request,
				   &read->answers);
}

static void job_run(struct job *job)
{
	struct assembly_job *read = (struct assembly_job *)job;
	struct found_file found[OPENER_MAX_FOUND];
	int count = opener_find(&read->host->inspector.search.opener, &read->find, found);

	read->result = files_read(read, found, count);
	for (int i = 0; i < count; i++)
		close(found[i].file.fd);
}

/* Returns false if the reader's answer is malformed, or has no name. */
static bool answer_parse(struct cursor *answers, struct function_text *text)
{
	uint32_t name_size = cursor_u32(answers), file_size = cursor_u32(answers);
	uint32_t first_line = cursor_u32(answers), line_count = cursor_u32(answers);
	const uint8_t *name = cursor_bytes(answers, name_size);
	const uint8_t *file = cursor_bytes(answers, file_size);
	struct cursor lines = cursor_slice(answers, line_count * sizeof(struct offset_line));

	if (answers->failed || !name_size || name_size > MAX_PART_CHARACTERS ||
	    file_size > MAX_PART_CHARACTERS || line_count > MAX_METHOD_LINES)
		return false;
	buffer_append(&text->name, name, name_size);
	buffer_append(&text->file, file, file_size);
	text->first_line = (int32_t)first_line;
	while (cursor_left(&lines)) {
		uint32_t offset = cursor_u32(&lines);

		line_rows_add(&text->lines, offset, cursor_u32(&lines));
	}
	return true;
}

static void job_finish(struct job *job)
{
	_cleanup_(freep) struct assembly_job *read = (struct assembly_job *)job;
	struct definitions *definitions = &read->host->runtimes.definitions;
	struct cursor answers =
		cursor_over(read->result ? NULL : read->answers.items, read->answers.count);
	bool is_transient = !read->result || reader_error_is_transient(read->result);

	vector_foreach(key, &read->keys) {
		_cleanup_(function_text_deinit) struct function_text text = {};
		struct unread_member *member = members_find(&definitions->members, *key);

		member->is_being_read = false;
		if (!cursor_left(&answers) && is_transient && ++member->tries < MAX_TRIES)
			continue;
		definitions_name_member(definitions, member,
					answer_parse(&answers, &text) ? &text : NULL);
	}
	vector_free(&read->keys);
	vector_free(&read->request);
	vector_free(&read->answers);
}

/* Lists the assembly, and the PDB that the SDK writes beside it. A path has 3 KiB at most. */
static void paths_list(const char *path, char paths[DEBUG_PATHS_SIZE])
{
	const char *dot = strrchr(text_base_name(path), '.');

	snprintf(paths, DEBUG_PATHS_SIZE - 1, "%c%s%c%c%.*s.pdb", PATH_READABLE, path, 0,
		 PATH_READABLE, (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
}

static void query_add(struct assembly_job *read, struct unread_member *member)
{
	struct cursor bounds = raw_definition_parts(&member->raw).bytes[PART_LINES];
	struct method_query query = { member->member.number, cursor_left(&bounds) };

	member->is_being_read = true;
	vector_push(&read->keys, member->key);
	buffer_append(&read->request, &query, sizeof(query));
	buffer_append(&read->request, bounds.position, query.bounds_size);
}

/* Starts to read the file of @first, for all its members that wait. */
static void job_start(struct host *host, const struct pending_sample *pending,
		      struct unread_member *first)
{
	const struct sample_record *record = &pending->sample->record;
	struct function_parts parts = raw_definition_parts(&first->raw);
	struct assembly_job *read = NEW(struct assembly_job);
	_cleanup_(vector_freep) struct buffer path = {};
	struct unread_member *other;
	struct file_member member;

	member_parse(&parts, &member, &path);
	read->job = (struct job){ .run = job_run, .finish = job_finish };
	read->host = host;
	read->find.root = (struct root_route){ .tid = record->tid, .relatives = { record->pid } };
	memcpy(read->find.root.relatives + 1, pending->ancestors,
	       (OPENER_RELATIVES - 1) * sizeof(uint32_t));
	paths_list(buffer_string(&path), read->find.paths);
	read->changed_before = member.has_stamp ? UINT64_MAX :
						  clock_read(CLOCK_REALTIME) - clock_now() +
							  record->identity.start_time;
	buffer_append(&read->request,
		      &(struct assembly_query){ parts.version, member.stamp, member.has_stamp },
		      sizeof(struct assembly_query));
	query_add(read, first);
	hashmap_foreach(other, &host->runtimes.definitions.members.by_key)
		if (other->member.file == member.file && !other->is_being_read &&
		    read->keys.count < MAX_METHOD_QUERIES)
			query_add(read, other);
	worker_submit(host->inspector.search.worker, &read->job);
}

bool assemblies_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	struct host *host = finisher->host;
	const struct unread_members *members = &host->runtimes.definitions.members;
	const struct sample *sample = pending->sample;
	bool is_ready = true;

	if (!members->by_key.count || !pending->attachment.number)
		return true;
	vector_foreach(frame, &sample->interpreted) {
		struct unread_member *member = members_find(members, frame->key);

		if (!member)
			continue;
		is_ready = false;
		if (worker_backlog(host->inspector.search.worker) >= MAX_QUEUED_READS ||
		    (!finisher->closing && !sample->is_sleeper &&
		     clock_now() < sample->record.header.time + BATCH_DELAY))
			break;
		if (!member->is_being_read)
			job_start(host, pending, member);
	}
	return is_ready;
}
