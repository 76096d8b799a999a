/* Elements are unpacked one at a time: all at once, they would take many times the file's size. */
#include "proto/pprof_read.h"

#include <errno.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/text.h"
#include "proto/pprof.pb-c.h"

#define GZIP_WINDOW_BITS (15 + 16)
#define MAX_ELEMENT_SIZE (256 * KIB)

enum field {
	FIELD_HEADER, /* any but these */
	FIELD_SAMPLES = 2,
	FIELD_MAPPINGS,
	FIELD_LOCATIONS,
	FIELD_FUNCTIONS,
	FIELD_STRINGS,
};

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_BYTES = 2,
	WIRE_32_BITS = 5,
};

/* From the file's ids to the profile's numbers. */
struct id_table {
	struct interner ids;
	struct u32_vector numbers;
};

struct reader {
	struct cursor bytes;
	size_t limit;
	struct profile *profile;
	struct u32_vector strings;
	struct id_table functions, mappings, locations;
	uint32_t default_type;
	int error;
};

static void id_table_deinit(struct id_table *table)
{
	interner_deinit(&table->ids);
	vector_free(&table->numbers);
}

static void reader_deinit(struct reader *reader)
{
	profile_destroy(reader->profile);
	vector_free(&reader->strings);
	id_table_deinit(&reader->functions);
	id_table_deinit(&reader->mappings);
	id_table_deinit(&reader->locations);
}

static bool require(struct reader *reader, bool condition)
{
	if (!condition && !reader->error)
		reader->error = -EBADMSG;
	return condition;
}

static void id_add(struct reader *reader, struct id_table *table, uint64_t id, uint32_t number)
{
	if (require(reader,
		    id && interner_add(&table->ids, &id, sizeof(id)) == table->numbers.count))
		vector_push(&table->numbers, number);
}

static uint32_t id_find(const struct id_table *table, uint64_t id)
{
	uint32_t index = interner_find(&table->ids, &id, sizeof(id));

	return index < table->numbers.count ? table->numbers.items[index] : PROFILE_NONE;
}

static uint32_t string_find(struct reader *reader, int64_t index)
{
	return require(reader, (uint64_t)index < reader->strings.count) ?
		       reader->strings.items[index] :
		       0;
}

static void string_take(struct reader *reader, const Pprof__Profile *part)
{
	if (require(reader, reader->strings.count || !*part->strings[0]))
		vector_push(&reader->strings,
			    profile_add_string(reader->profile, part->strings[0]));
}

static struct profile_type type_find(struct reader *reader, const Pprof__ValueType *type)
{
	return (struct profile_type){ string_find(reader, type->type),
				      string_find(reader, type->unit) };
}

static void header_take(struct reader *reader, const Pprof__Profile *part)
{
	struct profile *profile = reader->profile;

	if (part->n_sample_types && profile->type_count == PROFILE_MAX_TYPES)
		reader->error = -ENOTSUP;
	else if (part->n_sample_types)
		profile->types[profile->type_count++] = type_find(reader, part->sample_types[0]);
	if (part->period_type)
		profile->period_type = type_find(reader, part->period_type);
	for (size_t i = 0; i < part->n_comments; i++)
		vector_push(&profile->comments, string_find(reader, part->comments[i]));
	profile->time = part->time_nanos ? (uint64_t)part->time_nanos : profile->time;
	profile->duration =
		part->duration_nanos ? (uint64_t)part->duration_nanos : profile->duration;
	profile->period = part->period ? (uint64_t)part->period : profile->period;
	reader->default_type =
		string_find(reader, part->default_sample_type) ?: reader->default_type;
}

static void function_take(struct reader *reader, const Pprof__Profile *part)
{
	const Pprof__Function *message = part->functions[0];
	struct profile_function function = { string_find(reader, message->name),
					     string_find(reader, message->system_name),
					     string_find(reader, message->filename),
					     message->start_line };

	function.name = function.name ?: function.symbol;
	id_add(reader, &reader->functions, message->id,
	       interner_add(&reader->profile->functions, &function, sizeof(function)));
}

static void mapping_take(struct reader *reader, const Pprof__Profile *part)
{
	const Pprof__Mapping *message = part->mappings[0];
	struct profile_mapping mapping = { message->start,
					   message->limit,
					   message->offset,
					   string_find(reader, message->path),
					   string_find(reader, message->build_id),
					   message->start > INT64_MAX,
					   !message->has_functions };

	id_add(reader, &reader->mappings, message->id,
	       profile_add_mapping(reader->profile, &mapping));
}

static uint32_t address_name(struct profile *profile, const struct profile_location *location)
{
	const struct profile_mapping *mapping =
		location->mapping == PROFILE_NONE ?
			NULL :
			interner_get(&profile->mappings, location->mapping);
	_cleanup_(freep) char *name = xasprintf(
		"%s%s0x%lx", mapping ? text_base_name(profile_string(profile, mapping->path)) : "",
		mapping ? "+" : "", location->address);

	return profile_add_name(profile, name);
}

static void location_take(struct reader *reader, const Pprof__Profile *part)
{
	_cleanup_(vector_freep) VECTOR(struct profile_line) lines = {};
	const Pprof__Location *message = part->locations[0];
	struct profile_location location = { message->address,
					     id_find(&reader->mappings, message->mapping), 0 };

	for (size_t i = 0; i < message->n_lines; i++) {
		uint32_t function = id_find(&reader->functions, message->lines[i]->function);

		require(reader, function != PROFILE_NONE);
		vector_push(&lines, (struct profile_line){ function, message->lines[i]->line });
	}
	location.lines = lines.count ?
				 profile_add_lines(reader->profile, lines.items, lines.count) :
				 address_name(reader->profile, &location);
	id_add(reader, &reader->locations, message->id,
	       profile_add_location(reader->profile, location));
}

static void sample_take(struct reader *reader, const Pprof__Profile *part)
{
	_cleanup_(vector_freep) VECTOR(struct profile_label) labels = {};
	_cleanup_(vector_freep) struct u32_vector stack = {};
	const Pprof__Sample *message = part->samples[0];

	for (size_t i = 0; i < message->n_locations; i++) {
		vector_push(&stack, id_find(&reader->locations, message->locations[i]));
		require(reader, *vector_last(&stack) != PROFILE_NONE);
	}
	for (size_t i = 0; i < message->n_labels; i++) {
		const Pprof__Label *label = message->labels[i];

		vector_push(&labels, (struct profile_label){ string_find(reader, label->key),
							     string_find(reader, label->text),
							     label->number });
	}
	if (require(reader, message->n_values == reader->profile->type_count))
		profile_add_sample(reader->profile,
				   profile_add_labels(reader->profile, labels.items, labels.count),
				   stack.items, stack.count, message->values);
}

/* Passes over one field of the top message. */
static enum field field_skip(struct cursor *cursor)
{
	uint64_t key = cursor_uleb(cursor), number = key >> 3, type = key & 7;

	if (type == WIRE_VARINT)
		cursor_uleb(cursor);
	else if (type == WIRE_BYTES)
		cursor_bytes(cursor, cursor_uleb(cursor));
	else if (type == WIRE_64_BITS || type == WIRE_32_BITS)
		cursor_bytes(cursor, type == WIRE_64_BITS ? 8 : 4);
	else
		cursor_fail(cursor);
	return number >= FIELD_SAMPLES && number <= FIELD_STRINGS ? number : FIELD_HEADER;
}

static size_t reader_memory(const struct reader *reader)
{
	return profile_memory(reader->profile) + interner_memory(&reader->functions.ids) +
	       interner_memory(&reader->mappings.ids) + interner_memory(&reader->locations.ids) +
	       (reader->strings.count + reader->profile->comments.count) * sizeof(uint32_t);
}

/* Gives @take each field of one kind, as a profile that has only that. */
static void fields_read(struct reader *reader, enum field wanted,
			void (*take)(struct reader *reader, const Pprof__Profile *part))
{
	for (struct cursor cursor = reader->bytes; !reader->error && cursor_left(&cursor);) {
		const uint8_t *start = cursor.position;
		enum field field = field_skip(&cursor);
		size_t size = cursor.position - start;
		Pprof__Profile *part;

		if (!require(reader, !cursor.failed) || field != wanted)
			continue;
		if (size > MAX_ELEMENT_SIZE || reader_memory(reader) > reader->limit) {
			reader->error = -EFBIG;
			return;
		}
		part = pprof__profile__unpack(NULL, size, start);
		if (!require(reader, part))
			return;
		take(reader, part);
		pprof__profile__free_unpacked(part, NULL);
	}
}

static int gunzip(const struct buffer *file, size_t limit, struct buffer *out)
{
	z_stream stream = { .next_in = file->items, .avail_in = file->count };
	int result = inflateInit2(&stream, GZIP_WINDOW_BITS);

	while (result == Z_OK && out->count <= limit) {
		vector_reserve(out, out->count + 64 * KIB);
		stream.next_out = out->items + out->count;
		stream.avail_out = 64 * KIB;
		result = inflate(&stream, Z_NO_FLUSH);
		out->count = stream.total_out;
	}
	inflateEnd(&stream);
	if (out->count > limit)
		return -EFBIG;
	return result == Z_STREAM_END && !stream.avail_in ? 0 : -EBADMSG;
}

int pprof_read(const struct buffer *file, size_t limit, struct profile **ret)
{
	_cleanup_(reader_deinit) struct reader reader = { .limit = limit,
							  .profile = profile_create() };
	_cleanup_(vector_freep) struct buffer plain = {};
	struct profile *profile = reader.profile;

	if (file->count > MIN(limit, UINT32_MAX))
		return -EFBIG;
	if (file->count > 2 && memcmp(file->items, "\x1f\x8b", 2) == 0) {
		reader.error = gunzip(file, limit, &plain);
		file = &plain;
	}
	reader.bytes = cursor_over(file->items, file->count);
	fields_read(&reader, FIELD_STRINGS, string_take);
	fields_read(&reader, FIELD_HEADER, header_take);
	require(&reader, profile->type_count);
	fields_read(&reader, FIELD_FUNCTIONS, function_take);
	fields_read(&reader, FIELD_MAPPINGS, mapping_take);
	fields_read(&reader, FIELD_LOCATIONS, location_take);
	fields_read(&reader, FIELD_SAMPLES, sample_take);
	if (reader.error)
		return reader.error;

	/* Without a default, it is the last. */
	while (profile->default_type + 1 < profile->type_count &&
	       profile->types[profile->default_type].name != reader.default_type)
		profile->default_type++;
	*ret = TAKE_PTR(reader.profile);
	return 0;
}
