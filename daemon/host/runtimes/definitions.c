#include "daemon/host/runtimes/definitions.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "bpf/abi/abi.h"
#include "symbolize/runtimes/outline.h"

/* Without this limit, the functions of exited processes would pile up until memory is short. */
#define SET_LIFE (5 * MINUTE)

/* Past this, the oldest goes without lines. Nobody reads those of a process that is not wanted. */
#define MAX_UNREAD_SCRIPTS 512

/* Any program can make up scripts. This much source is scanned in a minute, on the whole host. */
#define SOURCE_A_MINUTE (512 * MIB)
#define LEAST_CHARGE (16 * KIB)
#define MAX_SOURCE_SIZE (128 * MIB)

#define RUNTIME_ROW(kind, name, ...) [RUNTIME_##kind] = name##_describe,

static void (*const describers[RUNTIME_KINDS])(const struct function_parts *,
					       struct function_text *) = { RUNTIMES(RUNTIME_ROW) };

void definitions_deinit(struct definitions *definitions)
{
	vector_foreach(raw, &definitions->by_cpu)
		vector_free(&raw->bytes);
	vector_foreach(raw, &definitions->deferred)
		vector_free(&raw->bytes);
	vector_foreach(script, &definitions->unread)
		free(script->file);
	vector_free(&definitions->by_cpu);
	vector_free(&definitions->deferred);
	vector_free(&definitions->unread);
	definition_set_deinit(&definitions->newer);
	definition_set_deinit(&definitions->older);
	members_deinit(&definitions->members);
	outlines_deinit(&definitions->outlines);
	function_text_deinit(&definitions->text);
	vector_free(&definitions->scratch);
}

void definitions_ask_again(struct definitions *definitions)
{
	/* BPF programs use these words meanwhile, so each is stored atomically. */
	for (size_t i = 0; i < (size_t)KEY_SETS * KEY_WAYS; i++)
		__atomic_store_n(&definitions->defined[i], 0, __ATOMIC_RELAXED);
	/* A walk that sees the new epoch must find no old key. */
	__atomic_fetch_add(&definitions->defined[(size_t)KEY_EPOCH_SET * KEY_WAYS], 1,
			   __ATOMIC_RELEASE);
}

static void sets_rotate(struct definitions *definitions)
{
	struct definition_set *older = &definitions->older;

	definition_set_deinit(older);
	*older = definitions->newer;
	definitions->newer =
		(struct definition_set){ .serial = older->serial +
						   interner_count(&older->kept[MEANS_FUNCTION]) };
	definitions_ask_again(definitions);
	definitions->has_rotated = true;
	members_expire(&definitions->members, definitions->rotations);
	definitions->rotations++;
	definitions->rotate_at = 0;
}

void definitions_periodic(struct definitions *definitions, uint64_t now)
{
	if (definitions->rotate_at && now >= definitions->rotate_at)
		sets_rotate(definitions);
	if (!definitions->rotate_at &&
	    (interner_count(&definitions->newer.keys) || interner_count(&definitions->older.keys)))
		definitions->rotate_at = now + SET_LIFE;
}

struct definition definitions_get(const struct definitions *definitions, uint64_t key,
				  enum meaning meaning)
{
	struct definition found = definition_set_find(&definitions->newer, key, meaning);

	return found.data ? found : definition_set_find(&definitions->older, key, meaning);
}

static struct unread_script *unread_find(const struct definitions *definitions, uint64_t key)
{
	vector_foreach(script, &definitions->unread)
		if (script->key == key)
			return script;
	return NULL;
}

/* Outlines may take up to half of the memory, and the generations share the rest. */
static bool room_make(struct definitions *definitions)
{
	size_t limit = definitions->memory_limit;

	if (definition_set_memory(&definitions->newer) <=
	    (limit - MIN(definitions->outlines.memory, limit / 2)) / 2)
		return true;
	if (definitions->has_rotated)
		return false;
	sets_rotate(definitions);
	definitions->counters->definition_resets++;
	return true;
}

static void unread_add(struct definitions *definitions, uint64_t key,
		       const struct kept_script *script)
{
	vector_push(&definitions->unread, (struct unread_script){ .key = key,
								  .place = script->place,
								  .file = xstrdup(script->file) });
}

enum patience {
	READS_AGAIN, /* it has an evicted outline read again */
	WAITS,
	WAITS_NOT,
};

/* Returns false if the script is unread. */
static bool script_find(struct definitions *definitions, uint64_t key, enum patience patience,
			struct script *ret)
{
	const struct kept_script *kept = definitions_get(definitions, key, MEANS_SCRIPT).data;
	const struct unread_script *unread = unread_find(definitions, key);

	*ret = (struct script){ .file = unread ? unread->file : NULL };
	if (unread || !kept)
		return !unread;
	*ret = (struct script){ .file = kept->file,
				.line_offset = kept->place.line_offset,
				.outline = outlines_find(&definitions->outlines, kept->outline) };
	if (ret->outline || !kept->outline || patience != READS_AGAIN)
		return true;
	unread_add(definitions, key, kept);
	return false;
}

static void text_keep(struct definitions *definitions, uint64_t key, enum runtime_kind kind,
		      struct function_text *text)
{
	definitions->replacements += definitions_get(definitions, key, MEANS_FUNCTION).data != NULL;
	definition_set_add_text(&definitions->newer, key, kind, text, &definitions->scratch);
	definitions->counters->definitions++;
}

/* Returns false if it waits for one of its scripts. */
static bool function_keep(struct definitions *definitions, const struct raw_definition *raw,
			  enum patience patience)
{
	_cleanup_(vector_freep) VECTOR(struct script) scripts = {};
	struct function_parts parts = raw_definition_parts(raw);
	struct function_text *text = &definitions->text;
	bool is_ready = true;

	for (struct cursor keys = parts.bytes[PART_SCRIPTS];
	     cursor_left(&keys) >= sizeof(uint64_t) && scripts.count < PIECE_SIZE / 8;) {
		struct script script;

		is_ready &= script_find(definitions, cursor_u64(&keys), patience, &script);
		vector_push(&scripts, script);
	}
	if (!is_ready && patience != WAITS_NOT)
		return false;
	parts.scripts = scripts.items;
	parts.script_count = scripts.count;
	text->first_line = parts.first_line;
	text->name.count = text->file.count = text->lines.count = text->scopes.count = 0;
	describers[raw->kind](&parts, text);
	if (text->lines.count > MAX_LINE_ROWS) {
		text->lines.count = MAX_LINE_ROWS;
		vector_last(&text->lines)->line = 0;
	}
	text_keep(definitions, raw->key, raw->kind, text);
	return true;
}

static void script_keep(struct definitions *definitions, const struct unread_script *script,
			uint64_t outline)
{
	struct kept_script head = { .outline = outline, .place = script->place };
	struct buffer *bytes = &definitions->scratch;

	bytes->count = 0;
	buffer_append(bytes, &head, sizeof(head));
	buffer_append(bytes, script->file, strlen(script->file));
	definition_set_add(&definitions->newer, script->key, MEANS_SCRIPT, bytes->items,
			   bytes->count);
	definitions->counters->scripts_unread += !outline;
}

static uint64_t outline_keep(struct definitions *definitions, struct cursor outline)
{
	return cursor_left(&outline) ? outlines_add(&definitions->outlines, outline,
						    definitions->memory_limit / 2) :
				       0;
}

static size_t raw_memory(const struct raw_definition *raw)
{
	return sizeof(*raw) + raw->bytes.capacity;
}

void definitions_take_outline(struct definitions *definitions, uint64_t key, struct cursor outline)
{
	struct unread_script *script = unread_find(definitions, key);
	size_t kept = 0;

	if (!script)
		return;
	script_keep(definitions, script, outline_keep(definitions, outline));
	free(script->file);
	vector_remove(&definitions->unread, script - definitions->unread.items, 1);
	vector_foreach(raw, &definitions->deferred) {
		if (room_make(definitions) && !function_keep(definitions, raw, WAITS)) {
			definitions->deferred.items[kept++] = *raw;
			continue;
		}
		definitions->deferred_memory -= raw_memory(raw);
		vector_free(&raw->bytes);
	}
	definitions->deferred.count = kept;
}

void definitions_name_deferred(struct definitions *definitions)
{
	vector_foreach(raw, &definitions->deferred) {
		if (!raw->is_named && room_make(definitions))
			function_keep(definitions, raw, WAITS_NOT);
		raw->is_named = true;
	}
}

bool definitions_allow_scan(struct definitions *definitions, uint64_t size, uint64_t now)
{
	uint64_t until = MAX(definitions->scans_until, now) +
			 MAX(size, LEAST_CHARGE) * (MINUTE / SOURCE_A_MINUTE);

	if (size > MAX_SOURCE_SIZE || until > now + MINUTE)
		return false;
	definitions->scans_until = until;
	return true;
}

/* The functions of the oldest unread scripts get their names, without lines. */
static void unread_limit(struct definitions *definitions)
{
	while (definitions->unread.count > MAX_UNREAD_SCRIPTS ||
	       definitions->deferred_memory > definitions->memory_limit / 4)
		definitions_take_outline(definitions, definitions->unread.items->key,
					 cursor_over(NULL, 0));
}

/* Returns the id of the source's outline, or 0. */
static uint64_t source_scan(struct definitions *definitions, struct cursor source,
			    uint32_t character_size)
{
	struct outliner outliner = { .character_size = character_size };
	_cleanup_(vector_freep) struct buffer outline = {};

	if (!cursor_left(&source) ||
	    !definitions_allow_scan(definitions, cursor_left(&source), clock_now()))
		return 0;
	outliner_add(&outliner, source);
	outliner_finish(&outliner, &outline);
	return outline_keep(definitions, cursor_over(outline.items, outline.count));
}

static void script_take(struct definitions *definitions, uint64_t key,
			const struct function_parts *parts)
{
	const struct kept_script *known = definitions_get(definitions, key, MEANS_SCRIPT).data;
	struct cursor source = parts->bytes[PART_LINES];
	_cleanup_(vector_freep) struct buffer file = {};
	struct unread_script script = { .key = key };

	if (unread_find(definitions, key))
		return;
	memcpy(&script.place, parts->bytes[PART_PLACE].position, sizeof(script.place));
	script_file_append(&file, parts->bytes[PART_FILE]);
	script.file = buffer_string(&file);
	if (known && outlines_find(&definitions->outlines, known->outline)) {
		script_keep(definitions, &script, known->outline);
	} else if (cursor_left(&source) == script.place.size) {
		script_keep(definitions, &script,
			    source_scan(definitions, source, script.place.character_size));
	} else {
		script.file = xstrdup(script.file);
		vector_push(&definitions->unread, script);
	}
}

void definitions_name_member(struct definitions *definitions, struct unread_member *member,
			     struct function_text *text)
{
	/* The next definition makes room. Until then, a member gets at least its short name. */
	if (text && definition_set_memory(&definitions->newer) < definitions->memory_limit)
		text_keep(definitions, member->key, member->raw.kind, text);
	else
		function_keep(definitions, &member->raw, WAITS_NOT);
	members_remove(&definitions->members, member);
}

/* A file is read once for a member that stays in use, and again in each generation if that fails.
 */
static void member_take(struct definitions *definitions, const struct raw_definition *raw)
{
	struct interpreted_place known;

	if (members_find(&definitions->members, raw->key) ||
	    definition_set_find(&definitions->newer, raw->key, MEANS_FUNCTION).data)
		return;
	if (definitions_find(definitions, raw->key, POSITION_UNKNOWN, &known) &&
	    !strstr(known.name, MEMBER_UNNAMED))
		definition_set_copy(&definitions->newer, &definitions->older, raw->key,
				    &definitions->scratch);
	else if (raw->parts[PART_FILE].size &&
		 definitions->members.memory < definitions->memory_limit / 4)
		members_add(&definitions->members, raw, definitions->rotations);
	else
		function_keep(definitions, raw, WAITS_NOT);
}

static void definition_end(struct definitions *definitions, struct raw_definition *raw)
{
	struct function_parts parts = raw_definition_parts(raw);
	const struct cursor *scopes = &parts.bytes[PART_SCOPES];

	if (!room_make(definitions))
		return;
	if (cursor_left(scopes)) {
		definition_set_add(&definitions->newer, raw->key, MEANS_SITE, scopes->position,
				   cursor_left(scopes));
	} else if (cursor_left(&parts.bytes[PART_PLACE]) == sizeof(struct script_place)) {
		script_take(definitions, raw->key, &parts);
	} else if (cursor_left(&parts.bytes[PART_MEMBER]) == sizeof(struct file_member)) {
		member_take(definitions, raw);
	} else if (!function_keep(definitions, raw, READS_AGAIN)) {
		definitions->deferred_memory += raw_memory(raw);
		vector_push(&definitions->deferred, *raw);
		raw->bytes = (struct buffer){};
	}
	unread_limit(definitions);
}

void definitions_take(struct definitions *definitions, uint32_t cpu,
		      const struct function_piece *piece)
{
	struct raw_definition *raw;

	while (definitions->by_cpu.count <= cpu)
		vector_push(&definitions->by_cpu, (struct raw_definition){});
	raw = &definitions->by_cpu.items[cpu];
	if (!raw_definition_add(raw, piece))
		return;
	definition_end(definitions, raw);
	raw_definition_reset(raw);
}

static bool set_find(const struct definition_set *set, uint64_t key, uint32_t position,
		     struct interpreted_place *ret)
{
	struct definition found = definition_set_find(set, key, MEANS_FUNCTION);
	const struct kept_function *function = found.data;

	if (!function)
		return false;
	*ret = (struct interpreted_place){ .serial = set->serial + found.number,
					   .name = (const char *)(function->rows +
								  function->row_count),
					   .file = interner_get(&set->files, function->file),
					   .first_line = function->first_line };
	/* A compiler may give the start of the script for a position that it does not know. */
	if ((position & ~POSITION_MASK) == POSITION_IS_LINE)
		ret->line = position % POSITION_IS_LINE >= ret->first_line ?
				    position & POSITION_MASK :
				    0;
	else if (position != POSITION_UNKNOWN)
		ret->line = line_rows_find(function->rows, function->row_count, position);
	return true;
}

bool definitions_find(const struct definitions *definitions, uint64_t key, uint32_t position,
		      struct interpreted_place *ret)
{
	return set_find(&definitions->newer, key, position, ret) ||
	       set_find(&definitions->older, key, position, ret);
}
