#include "daemon/inspect/debug_search.h"

#include <errno.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "symbolize/sandbox/reader.h"

struct searcher {
	struct opener *opener;
	const struct debug_places *places;
	const struct debug_subject *subject;
	const struct debug_verdicts *before;
	struct debug_verdicts after;
	char *refused;
};

struct pick {
	struct open_file file;
	char *path;
	struct debug_verdict verdict;
	bool pins_mount;
};

bool debug_is_wanted(const struct file_facts *facts)
{
	if (facts->name_sources & NAMES_FROM_DWARF)
		return facts->shared_file.build_id.size;
	return facts->debug_file.build_id.size || *facts->debug_file.path;
}

static struct debug_verdict candidate_check(struct searcher *searcher, const struct open_file *file,
					    const struct debug_link *link)
{
	struct debug_verdict verdict = { .id = file->id,
					 .wanted = link->build_id,
					 .result = -EAGAIN };
	struct file_facts facts = {};

	vector_foreach(known, searcher->before)
		if (file_id_same_content(&known->id, &file->id) &&
		    memcmp(&known->wanted, &link->build_id, sizeof(known->wanted)) == 0)
			verdict = *known;
	if (verdict.result && verdict.result != -EKEYREJECTED && verdict.result != -EBADMSG) {
		verdict.result = reader_read_debug(searcher->opener->helper, file, link, &facts);
		verdict.name_sources = facts.name_sources & (NAMES_FROM_DWARF | NAMES_FROM_SYMTAB);
		verdict.shared_file = facts.shared_file;
	}
	vector_push(&searcher->after, verdict);
	return verdict;
}

/* Picks the first file with DWARF, or else the first that matches at all. */
static int link_follow(struct searcher *searcher, const char *path, const struct debug_link *link,
		       struct pick *pick)
{
	struct find_request request = { .root = searcher->subject->root,
					.program = *searcher->subject->id };
	struct found_file found[OPENER_MAX_FOUND];
	int count, err = 0;

	debug_paths_list(searcher->places, path, link, request.paths);
	count = opener_find(searcher->opener, &request, found);
	for (int i = 0; i < count; i++) {
		_cleanup_(closep) int fd = found[i].file.fd;
		struct debug_verdict verdict;

		if (err || pick->verdict.name_sources & NAMES_FROM_DWARF)
			continue;
		verdict = candidate_check(searcher, &found[i].file, link);
		if (reader_error_is_transient(verdict.result) || verdict.result == -ECANCELED)
			err = verdict.result;
		if (verdict.result == -EKEYREJECTED) {
			free(searcher->refused);
			searcher->refused = xstrdup(found[i].path);
		}
		if (verdict.result || (pick->path && !(verdict.name_sources & NAMES_FROM_DWARF)))
			continue;
		closep(&pick->file.fd);
		free(pick->path);
		*pick = (struct pick){ .file = { take_fd(&fd), verdict.id },
				       .path = xstrdup(found[i].path),
				       .verdict = verdict,
				       .pins_mount = found[i].pins_mount };
	}
	return MIN(count, 0) ?: err;
}

int debug_search(struct opener *opener, const struct debug_places *places,
		 const struct debug_subject *subject, struct debug_verdicts *verdicts,
		 struct debug_choice *choice)
{
	struct searcher searcher = {
		.opener = opener,
		.places = places,
		.subject = subject,
		.before = verdicts,
	};
	struct pick debug = { .file.fd = -1 }, shared = { .file.fd = -1 };
	const struct file_facts *facts = subject->facts;
	const struct debug_link *link = &facts->shared_file;
	struct build_id missing = {};
	int err = 0;

	if (!(facts->name_sources & NAMES_FROM_DWARF)) {
		err = link_follow(&searcher, subject->path, &facts->debug_file, &debug);
		link = &debug.verdict.shared_file;
		if (!(debug.verdict.name_sources & NAMES_FROM_DWARF))
			missing = facts->build_id;
	}
	if (!err && link->build_id.size) {
		err = link_follow(&searcher, debug.path ?: subject->path, link, &shared);
		if (!shared.path)
			missing = link->build_id;
	}
	*choice = (struct debug_choice){
		.debug = debug.file,
		.shared = shared.file,
		.path = debug.path,
		.refused = searcher.refused,
		.name_sources = debug.verdict.name_sources,
		.missing = missing,
		.lacks_shared = link->build_id.size && !shared.path,
		.pins_mount = debug.pins_mount || shared.pins_mount,
	};
	free(shared.path);
	vector_free(verdicts);
	*verdicts = searcher.after;
	return err;
}

void debug_choice_deinit(struct debug_choice *choice)
{
	closep(&choice->debug.fd);
	closep(&choice->shared.fd);
	free(choice->path);
	free(choice->refused);
	*choice = DEBUG_CHOICE_INIT;
}

/* The ctime is left out, since it changes whenever a download is marked as used. */
static uint32_t id_checksum(const struct file_id *id)
{
	return id->size ? crc32(0, (const void *)id, offsetof(struct file_id, changed)) | 1 : 0;
}

uint64_t debug_choice_stamp(const struct debug_choice *choice)
{
	return (uint64_t)id_checksum(&choice->shared.id) << 32 | id_checksum(&choice->debug.id);
}
