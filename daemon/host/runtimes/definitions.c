#include "daemon/host/runtimes/definitions.h"

#include "base/clock.h"
#include "bpf/abi/abi.h"

/* A larger buffer is not kept between definitions. */
#define KEPT_BUFFER_SIZE (8 * KIB)

/* In a key's meaning, with the number of a site. */
#define MEANS_SITE (1U << 31)

/* Without this limit, the functions of exited processes would pile up until memory is short. */
#define SET_LIFE (5 * MINUTE)

#define RUNTIME_ROW(kind, name, ...) [RUNTIME_##kind] = name##_describe,

static void (*const describers[RUNTIME_KINDS])(const struct function_parts *,
					       struct function_text *) = { RUNTIMES(RUNTIME_ROW) };

/* Its name follows the rows. */
struct kept_function {
	uint32_t kind;
	uint32_t file;
	uint32_t first_line;
	uint32_t row_count;
	struct line_row rows[];
};

static void set_deinit(struct definition_set *set)
{
	interner_deinit(&set->keys);
	vector_free(&set->meanings);
	interner_deinit(&set->functions);
	interner_deinit(&set->files);
	interner_deinit(&set->sites);
}

static size_t set_memory(const struct definition_set *set)
{
	return interner_memory(&set->keys) + set->meanings.capacity * sizeof(uint32_t) +
	       interner_memory(&set->functions) + interner_memory(&set->files) +
	       interner_memory(&set->sites);
}

void definitions_deinit(struct definitions *definitions)
{
	vector_foreach(unfinished, &definitions->by_cpu)
		vector_free(&unfinished->bytes);
	vector_free(&definitions->by_cpu);
	set_deinit(&definitions->newer);
	set_deinit(&definitions->older);
	vector_free(&definitions->text.name);
	vector_free(&definitions->text.file);
	vector_free(&definitions->text.lines);
	vector_free(&definitions->scratch);
}

void definitions_ask_again(struct definitions *definitions)
{
	/* BPF programs use these words meanwhile, so each is stored atomically. */
	for (size_t i = 0; i < (size_t)KEY_SETS * KEY_WAYS; i++)
		__atomic_store_n(&definitions->defined[i], 0, __ATOMIC_RELAXED);
}

static void sets_rotate(struct definitions *definitions)
{
	struct definition_set *older = &definitions->older;

	set_deinit(older);
	*older = definitions->newer;
	definitions->newer = (struct definition_set){ .serial = older->serial +
								interner_count(&older->functions) };
	definitions_ask_again(definitions);
	definitions->has_rotated = true;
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

static void meaning_set(struct definition_set *set, uint64_t key, uint32_t meaning)
{
	uint32_t number = interner_add(&set->keys, &key, sizeof(key));

	if (number == set->meanings.count)
		vector_push(&set->meanings, 0);
	set->meanings.items[number] = meaning;
}

/* Returns INTERNER_MISSING if the key has none. */
static uint32_t meaning_find(const struct definition_set *set, uint64_t key)
{
	uint32_t number = interner_find(&set->keys, &key, sizeof(key));

	return number == INTERNER_MISSING ? number : set->meanings.items[number];
}

static void function_keep(struct definitions *definitions, const struct function_piece *end)
{
	struct definition_set *set = &definitions->newer;
	struct function_text *text = &definitions->text;
	struct buffer *bytes = &definitions->scratch;
	struct kept_function head = { end->kind,
				      interner_add_string(&set->files, buffer_string(&text->file)),
				      MAX(text->first_line, 0), text->lines.count };

	bytes->count = 0;
	buffer_append(bytes, &head, sizeof(head));
	buffer_append(bytes, text->lines.items, text->lines.count * sizeof(struct line_row));
	buffer_append(bytes, text->name.items, text->name.count);
	meaning_set(set, end->key, interner_add(&set->functions, bytes->items, bytes->count));
}

static void definition_end(struct definitions *definitions,
			   const struct unfinished_definition *unfinished,
			   const struct function_piece *end)
{
	struct function_parts parts = { .version = end->version,
					.first_line = (int32_t)end->detail };
	const struct cursor *scopes = &parts.bytes[PART_SCOPES];
	struct function_text *text = &definitions->text;

	if (set_memory(&definitions->newer) > definitions->memory_limit / 2) {
		if (definitions->has_rotated)
			return;
		sets_rotate(definitions);
		definitions->counters->definition_resets++;
	}
	for (size_t i = 0; i < FUNCTION_PARTS; i++) {
		parts.bytes[i] =
			cursor_over(unfinished->parts[i].is_there ?
					    unfinished->bytes.items + unfinished->parts[i].start :
					    NULL,
				    unfinished->parts[i].size);
		parts.details[i] = unfinished->parts[i].detail;
	}
	if (cursor_left(scopes)) {
		meaning_set(&definitions->newer, end->key,
			    MEANS_SITE | interner_add(&definitions->newer.sites, scopes->position,
						      cursor_left(scopes)));
		return;
	}
	text->first_line = parts.first_line;
	text->name.count = text->file.count = text->lines.count = 0;
	describers[end->kind](&parts, text);
	if (text->lines.count > MAX_LINE_ROWS) {
		text->lines.count = MAX_LINE_ROWS;
		vector_last(&text->lines)->line = 0;
	}
	function_keep(definitions, end);
	definitions->counters->definitions++;
}

static void unfinished_reset(struct unfinished_definition *unfinished, uint64_t key)
{
	if (unfinished->bytes.capacity > KEPT_BUFFER_SIZE)
		vector_free(&unfinished->bytes);
	unfinished->bytes.count = 0;
	*unfinished = (struct unfinished_definition){ .key = key,
						      .last_part = FUNCTION_PARTS,
						      .bytes = unfinished->bytes };
}

/*
 * Only a full piece of lines can be continued. Any other repeated part begins the definition anew.
 */
static bool piece_continues(const struct unfinished_definition *unfinished,
			    const struct function_piece *piece)
{
	uint32_t size = unfinished->parts[piece->part].size;

	return piece->part == unfinished->last_part && piece->part >= PART_LINES && size &&
	       size % PIECE_SIZE == 0 && size < MAX_PART_PIECES * PIECE_SIZE;
}

void definitions_take(struct definitions *definitions, uint32_t cpu,
		      const struct function_piece *piece)
{
	struct unfinished_definition *unfinished;

	if (piece->part > PART_END || !piece->kind || piece->kind >= RUNTIME_KINDS)
		return;
	while (definitions->by_cpu.count <= cpu)
		vector_push(&definitions->by_cpu, (struct unfinished_definition){});
	unfinished = &definitions->by_cpu.items[cpu];
	if (piece->key != unfinished->key ||
	    (piece->part != PART_END && unfinished->parts[piece->part].is_there &&
	     !piece_continues(unfinished, piece)))
		unfinished_reset(unfinished, piece->key);
	if (piece->part == PART_END) {
		definition_end(definitions, unfinished, piece);
		unfinished_reset(unfinished, KEY_NONE);
		return;
	}
	if (!unfinished->parts[piece->part].is_there)
		unfinished->parts[piece->part].start = unfinished->bytes.count;
	unfinished->parts[piece->part].is_there = true;
	unfinished->parts[piece->part].size += piece->size;
	unfinished->parts[piece->part].detail = piece->detail;
	unfinished->last_part = piece->part;
	vector_reserve(&unfinished->bytes, unfinished->bytes.count + piece->size);
	buffer_append(&unfinished->bytes, piece->bytes, piece->size);
}

static bool set_find(const struct definition_set *set, uint64_t key, uint32_t position,
		     struct interpreted_place *ret)
{
	uint32_t number = meaning_find(set, key);
	const struct kept_function *function;
	struct line_rows rows;
	size_t count;

	if (number == INTERNER_MISSING || number & MEANS_SITE)
		return false;
	function = interner_get(&set->functions, number);
	rows = (struct line_rows){ (struct line_row *)function->rows, function->row_count, 0 };
	count = position == POSITION_UNKNOWN ? 0 : vector_upper_bound(&rows, position, position);
	*ret = (struct interpreted_place){ set->serial + number,
					   (const char *)(rows.items + rows.count),
					   interner_get(&set->files, function->file),
					   function->first_line,
					   count ? rows.items[count - 1].line : 0 };
	if ((position & ~POSITION_MASK) == POSITION_IS_LINE)
		ret->line = position & POSITION_MASK;
	return true;
}

bool definitions_find(const struct definitions *definitions, uint64_t key, uint32_t position,
		      struct interpreted_place *ret)
{
	return set_find(&definitions->newer, key, position, ret) ||
	       set_find(&definitions->older, key, position, ret);
}

/* The cursor has failed if the key is no site's. */
static struct cursor site_find(const struct definition_set *set, uint64_t key)
{
	uint32_t number = meaning_find(set, key);

	if (number == INTERNER_MISSING || !(number & MEANS_SITE))
		return cursor_over(NULL, 0);
	number -= MEANS_SITE;
	return cursor_over(interner_get(&set->sites, number), interner_size(&set->sites, number));
}

/* A site without a definition stays one frame, which has no name. */
static void site_expand(const struct definitions *definitions, const struct interpreted_frame *site,
			struct interpreted_frames *frames)
{
	struct cursor scopes = site_find(&definitions->newer, site->key);
	struct interpreted_frame frame = { .key = site->key, .position = POSITION_UNKNOWN };

	if (scopes.failed)
		scopes = site_find(&definitions->older, site->key);
	do {
		if (cursor_left(&scopes) >= sizeof(frame))
			memcpy(&frame, cursor_bytes(&scopes, sizeof(frame)), sizeof(frame));
		vector_push(frames,
			    (struct interpreted_frame){
				    .key = frame.key,
				    .position = frame.position == POSITION_SITE ? POSITION_UNKNOWN :
										  frame.position });
	} while (cursor_left(&scopes) >= sizeof(frame));
	vector_last(frames)->ends_run = site->ends_run;
	vector_last(frames)->anchor = site->anchor;
}

void definitions_expand(const struct definitions *definitions, struct sample *sample)
{
	struct interpreted_end *end = &sample->interpreted_end;
	struct interpreted_frames frames = {};

	vector_reserve(&frames, 2UL * end->depth);
	for (size_t i = 0; i < end->depth && frames.count <= MAX_INTERPRETED_FRAMES; i++) {
		const struct interpreted_frame *frame = &sample->interpreted.items[i];

		if (frame->position == POSITION_SITE)
			site_expand(definitions, frame, &frames);
		else
			vector_push(&frames, *frame);
	}
	if (frames.count > MAX_INTERPRETED_FRAMES) {
		frames.count = MAX_INTERPRETED_FRAMES;
		end->stop = STOP_TOO_DEEP;
	}
	vector_free(&sample->interpreted);
	sample->interpreted = frames;
	end->depth = frames.count;
}
