#include "daemon/host/runtimes/definitions.h"

#include "base/clock.h"
#include "bpf/abi/abi.h"

/* A larger buffer is not kept between definitions. */
#define KEPT_BUFFER_SIZE (8 * KIB)

#define MAX_LINE_ROWS 16384

/* Without this limit, the functions of exited processes would pile up until memory is short. */
#define SET_LIFE (5 * MINUTE)

#define RUNTIME_ROW(kind, name, title) [RUNTIME_##kind] = name##_describe,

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
}

static size_t set_memory(const struct definition_set *set)
{
	return interner_memory(&set->keys) + set->meanings.capacity * sizeof(uint32_t) +
	       interner_memory(&set->functions) + interner_memory(&set->files);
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

static void function_keep(struct definitions *definitions, const struct function_piece *end)
{
	struct definition_set *set = &definitions->newer;
	struct function_text *text = &definitions->text;
	struct buffer *bytes = &definitions->scratch;
	struct kept_function head = { end->kind,
				      interner_add_string(&set->files, buffer_string(&text->file)),
				      MAX((int32_t)end->detail, 0), text->lines.count };
	uint32_t number = interner_add(&set->keys, &end->key, sizeof(end->key));

	bytes->count = 0;
	buffer_append(bytes, &head, sizeof(head));
	buffer_append(bytes, text->lines.items, text->lines.count * sizeof(struct line_row));
	buffer_append(bytes, text->name.items, text->name.count);
	if (number == set->meanings.count)
		vector_push(&set->meanings, 0);
	set->meanings.items[number] = interner_add(&set->functions, bytes->items, bytes->count);
}

static void definition_end(struct definitions *definitions,
			   const struct unfinished_definition *unfinished,
			   const struct function_piece *end)
{
	struct function_parts parts = { .version = end->version,
					.first_line = (int32_t)end->detail };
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
	uint32_t number = interner_find(&set->keys, &key, sizeof(key));
	const struct kept_function *function;
	struct line_rows rows;
	size_t count;

	if (number == INTERNER_MISSING)
		return false;
	function = interner_get(&set->functions, set->meanings.items[number]);
	rows = (struct line_rows){ (struct line_row *)function->rows, function->row_count, 0 };
	count = position == POSITION_UNKNOWN ? 0 : vector_upper_bound(&rows, position, position);
	*ret = (struct interpreted_place){ set->serial + set->meanings.items[number],
					   (const char *)(rows.items + rows.count),
					   interner_get(&set->files, function->file),
					   function->first_line,
					   count ? rows.items[count - 1].line : 0 };
	return true;
}

bool definitions_find(const struct definitions *definitions, uint64_t key, uint32_t position,
		      struct interpreted_place *ret)
{
	return set_find(&definitions->newer, key, position, ret) ||
	       set_find(&definitions->older, key, position, ret);
}
