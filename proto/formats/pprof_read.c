#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof_fields.h"
#include "proto/formats/read.h"
#include "proto/formats/wire.h"

/* Bounds one sample or location. A stack of READ_MAX_DEPTH fits. */
#define MAX_ELEMENT_SIZE MIB

/* Of the limit, the bytes for each entry that a table is given room for in advance. */
#define RESERVE_DIVISOR KIB

/* A part is one of the first six fields, or all the others. */
#define PART_HEADER 0
#define PART_COUNT (PROFILE_STRINGS + 1)

/* From the file's ids to the profile's numbers. While those are 1, 2, 3..., @ids stays empty. */
struct id_table {
	struct interner ids;
	struct u32_vector numbers;
};

struct reader {
	struct cursor parts[PART_COUNT]; /* from the first field of each kind to its last */
	size_t counts[PART_COUNT];
	size_t limit;
	struct profile *profile;
	struct u32_vector strings;
	struct id_table functions, mappings, locations;
	struct u32_vector depths; /* by location */
	uint32_t default_type;
	uint32_t time_key, time_unit;
	uint64_t sums[PROFILE_MAX_TYPES];
	int error;

	/* Of the element that is being read. */
	struct u64_vector ids, values;
	struct u32_vector stack;
	VECTOR(struct profile_line) lines;
	VECTOR(struct profile_label) labels;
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
	vector_free(&reader->depths);
	vector_free(&reader->ids);
	vector_free(&reader->values);
	vector_free(&reader->stack);
	vector_free(&reader->lines);
	vector_free(&reader->labels);
}

static bool require_else(struct reader *reader, bool condition, int error)
{
	if (!condition && !reader->error)
		reader->error = error;
	return condition;
}

static bool require(struct reader *reader, bool condition)
{
	return require_else(reader, condition, -EBADMSG);
}

static void id_add(struct reader *reader, struct id_table *table, uint64_t id, uint32_t number)
{
	size_t count = table->numbers.count;

	if (interner_count(&table->ids) || id != count + 1) {
		for (uint64_t earlier = interner_count(&table->ids) + 1; earlier <= count;
		     earlier++)
			interner_add(&table->ids, &earlier, sizeof(earlier));
		if (!require(reader, id && interner_add(&table->ids, &id, sizeof(id)) == count))
			return;
	}
	vector_push(&table->numbers, number);
}

static inline uint32_t id_find(const struct id_table *table, uint64_t id)
{
	uint64_t index =
		interner_count(&table->ids) ? interner_find(&table->ids, &id, sizeof(id)) : id - 1;

	return index < table->numbers.count ? table->numbers.items[index] : PROFILE_NONE;
}

static uint32_t string_find(struct reader *reader, uint64_t index)
{
	return require(reader, index < reader->strings.count) ? reader->strings.items[index] : 0;
}

static void string_parse(struct reader *reader, struct wire_field field)
{
	size_t size = cursor_left(&field.bytes);

	if (require(reader, !field.bytes.failed && (reader->strings.count || !size)))
		vector_push(&reader->strings,
			    profile_add_bytes(reader->profile, field.bytes.position, size));
}

static struct profile_type type_read(struct reader *reader, struct cursor message)
{
	uint64_t type[TYPE_FIELDS];

	require(reader, wire_numbers(message, type, ARRAY_SIZE(type)));
	return (struct profile_type){ string_find(reader, type[TYPE_NAME]),
				      string_find(reader, type[TYPE_UNIT]) };
}

static void type_parse(struct reader *reader, struct wire_field field)
{
	struct profile *profile = reader->profile;

	if (require_else(reader, profile->type_count < PROFILE_MAX_TYPES, -ENOTSUP))
		profile->types[profile->type_count++] = type_read(reader, field.bytes);
}

static void header_parse(struct reader *reader, struct wire_field field)
{
	struct profile *profile = reader->profile;
	uint64_t positive = field.value > PROFILE_MAX_SUM ? 0 : field.value;

	reader->ids.count = 0;
	if (field.number == PROFILE_TIME)
		profile->time = positive;
	else if (field.number == PROFILE_DURATION)
		profile->duration = positive;
	else if (field.number == PROFILE_PERIOD)
		profile->period = positive;
	else if (field.number == PROFILE_PERIOD_TYPE)
		profile->period_type = type_read(reader, field.bytes);
	else if (field.number == PROFILE_DEFAULT_TYPE)
		reader->default_type = string_find(reader, field.value);
	else if (field.number == PROFILE_COMMENTS)
		require(reader, wire_repeated(field, &reader->ids));
	vector_foreach(index, &reader->ids)
		vector_push(&profile->comments, string_find(reader, *index));
}

static uint32_t line_number(uint64_t number)
{
	return number > INT32_MAX ? 0 : number;
}

static void function_parse(struct reader *reader, struct wire_field field)
{
	uint64_t fields[FUNCTION_FIELDS];
	struct profile_function function;

	require(reader, wire_numbers(field.bytes, fields, ARRAY_SIZE(fields)));
	function =
		(struct profile_function){ .name = string_find(reader, fields[FUNCTION_NAME]),
					   .symbol = string_find(reader, fields[FUNCTION_SYMBOL]),
					   .file = string_find(reader, fields[FUNCTION_FILE]),
					   .start_line = line_number(fields[FUNCTION_START]) };
	if (!function.name)
		function.name = function.symbol ?: profile_add_string(reader->profile, "[unknown]");
	id_add(reader, &reader->functions, fields[FUNCTION_ID],
	       interner_add(&reader->profile->functions, &function, sizeof(function)));
}

static void mapping_parse(struct reader *reader, struct wire_field field)
{
	uint64_t fields[MAPPING_FIELDS];
	struct profile_mapping mapping;
	const char *path;

	require(reader, wire_numbers(field.bytes, fields, ARRAY_SIZE(fields)));
	mapping =
		(struct profile_mapping){ .start = fields[MAPPING_START],
					  .limit = fields[MAPPING_LIMIT],
					  .offset = fields[MAPPING_OFFSET],
					  .path = string_find(reader, fields[MAPPING_PATH]),
					  .build_id = string_find(reader, fields[MAPPING_BUILD_ID]),
					  .is_unnamed = !fields[MAPPING_HAS_FUNCTIONS] };
	path = profile_string(reader->profile, mapping.path);
	mapping.is_kernel = mapping.start >= PROFILE_KERNEL_START || text_after(path, "[kernel");
	id_add(reader, &reader->mappings, fields[MAPPING_ID],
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

static void line_parse(struct reader *reader, struct cursor message)
{
	uint64_t fields[LINE_FIELDS];
	struct profile_line line;

	require(reader, wire_numbers(message, fields, ARRAY_SIZE(fields)));
	line = (struct profile_line){ id_find(&reader->functions, fields[LINE_FUNCTION]),
				      line_number(fields[LINE_NUMBER]) };
	require(reader, line.function != PROFILE_NONE);
	vector_push(&reader->lines, line);
}

static void location_parse(struct reader *reader, struct wire_field element)
{
	struct profile_location location = { .mapping = PROFILE_NONE };
	uint64_t id = 0;

	reader->lines.count = 0;
	for (struct wire_field field; wire_next(&element.bytes, &field);) {
		if (field.number == LOCATION_ID)
			id = field.value;
		else if (field.number == LOCATION_MAPPING)
			location.mapping = id_find(&reader->mappings, field.value);
		else if (field.number == LOCATION_ADDRESS)
			location.address = field.value;
		else if (field.number == LOCATION_LINES)
			line_parse(reader, field.bytes);
	}
	require(reader, !element.bytes.failed);
	location.lines = reader->lines.count ?
				 profile_add_lines(reader->profile, reader->lines.items,
						   reader->lines.count) :
				 address_name(reader->profile, &location);
	vector_push(&reader->depths, reader->lines.count ?: 1);
	id_add(reader, &reader->locations, id, profile_add_location(reader->profile, location));
}

/* Returns the sample's timestamp if this label holds it, and else 0. */
static uint64_t label_parse(struct reader *reader, struct cursor message)
{
	uint64_t fields[LABEL_FIELDS];
	struct profile_label label;

	require(reader, wire_numbers(message, fields, ARRAY_SIZE(fields)));
	label = (struct profile_label){ .key = string_find(reader, fields[LABEL_KEY]),
					.text = string_find(reader, fields[LABEL_TEXT]),
					.number = (int64_t)fields[LABEL_NUMBER] };
	if (label.key == reader->time_key && label.number > 0 &&
	    fields[LABEL_NUMBER] <= PROFILE_MAX_SUM &&
	    string_find(reader, fields[LABEL_UNIT]) == reader->time_unit)
		return label.number;
	vector_push(&reader->labels, label);
	return 0;
}

static void stack_find(struct reader *reader)
{
	const struct id_table locations = reader->locations;
	const struct u32_vector depths = reader->depths;
	size_t count = reader->ids.count, depth = 0;

	vector_reserve(&reader->stack, count);
	reader->stack.count = count;
	for (size_t i = 0; i < count; i++) {
		uint32_t location = id_find(&locations, reader->ids.items[i]);

		if (!require(reader, location < depths.count))
			return;
		reader->stack.items[i] = location;
		depth += depths.items[location];
	}
	require_else(reader, depth <= READ_MAX_DEPTH, -ELOOP);
}

static void sample_parse(struct reader *reader, struct wire_field element)
{
	struct profile *profile = reader->profile;
	const int64_t *values;
	uint32_t labels, number;
	uint64_t time = 0;

	reader->ids.count = reader->values.count = reader->labels.count = 0;
	for (struct wire_field field; wire_next(&element.bytes, &field);) {
		if (field.number == SAMPLE_LOCATIONS)
			require(reader, wire_repeated(field, &reader->ids));
		else if (field.number == SAMPLE_VALUES)
			require(reader, wire_repeated(field, &reader->values));
		else if (field.number == SAMPLE_LABELS)
			time = label_parse(reader, field.bytes) ?: time;
	}
	require(reader, !element.bytes.failed && reader->values.count == profile->type_count);
	stack_find(reader);
	values = (const int64_t *)reader->values.items;
	for (size_t i = 0; !reader->error && i < reader->values.count; i++)
		require_else(reader, profile_sum_add(&reader->sums[i], values[i]), -EOVERFLOW);
	if (reader->error)
		return;
	labels = profile_add_labels(profile, reader->labels.items, reader->labels.count);
	number = profile_add_sample(profile, labels, reader->stack.items, reader->stack.count,
				    values);
	if (time)
		profile_add_moment(profile, number, time, 0, values);
}

static size_t part_of(const struct wire_field *field)
{
	return field->number < PART_COUNT ? field->number : PART_HEADER;
}

static void parts_find(struct reader *reader, struct cursor file)
{
	const uint8_t *start = file.position;

	for (struct wire_field field; wire_next(&file, &field); start = file.position) {
		struct cursor *part = &reader->parts[part_of(&field)];

		part->position = part->position ?: start;
		part->end = file.position;
		reader->counts[part_of(&field)]++;
	}
	require(reader, !file.failed);
}

/* Growing in steps takes a tenth of the time. A file may claim only a part of the limit. */
static void table_reserve(const struct reader *reader, struct interner *table, size_t part,
			  size_t item_size)
{
	size_t count = MIN(reader->counts[part], reader->limit / RESERVE_DIVISOR);

	interner_reserve(table, count, count * item_size);
}

static void tables_reserve(const struct reader *reader)
{
	struct profile *profile = reader->profile;

	table_reserve(reader, &profile->strings, PROFILE_STRINGS, 0);
	table_reserve(reader, &profile->functions, PROFILE_FUNCTIONS,
		      sizeof(struct profile_function));
	table_reserve(reader, &profile->line_sets, PROFILE_LOCATIONS, sizeof(struct profile_line));
	table_reserve(reader, &profile->samples, PROFILE_SAMPLES, 0);
}

static size_t reader_memory(const struct reader *reader)
{
	size_t numbers = reader->strings.count + reader->functions.numbers.count +
			 reader->mappings.numbers.count + 2 * reader->locations.numbers.count +
			 reader->profile->comments.count;

	return profile_memory(reader->profile) + interner_memory(&reader->functions.ids) +
	       interner_memory(&reader->mappings.ids) + interner_memory(&reader->locations.ids) +
	       numbers * sizeof(uint32_t);
}

WIRE_INLINE void part_read(struct reader *reader, size_t wanted,
			   void (*parse)(struct reader *reader, struct wire_field field))
{
	struct cursor part = reader->parts[wanted];
	size_t unchecked = 0;

	for (struct wire_field field; !reader->error && wire_next(&part, &field);) {
		size_t size = cursor_left(&field.bytes);

		if (part_of(&field) != wanted ||
		    !require_else(reader, size <= MAX_ELEMENT_SIZE || wanted == PROFILE_STRINGS,
				  wanted == PROFILE_SAMPLES ? -ELOOP : -EBADMSG))
			continue;
		parse(reader, field);
		unchecked += size + 16;
		if (unchecked > KIB) {
			require_else(reader, reader_memory(reader) <= reader->limit, -EFBIG);
			unchecked = 0;
		}
	}
}

static uint32_t known_string(const struct profile *profile, const char *text)
{
	return interner_find(&profile->strings, text, strlen(text));
}

int pprof_read(const struct buffer *file, size_t limit, struct profile **ret)
{
	_cleanup_(reader_deinit) struct reader reader = { .limit = limit,
							  .profile = profile_create() };
	_cleanup_(vector_freep) struct buffer plain = {};
	struct profile *profile = reader.profile;

	if (file->count > limit)
		return -EFBIG;
	if (gzip_is(file)) {
		reader.error = gzip_read(file, limit, &plain);
		file = &plain;
	}
	if (reader.error)
		return reader.error;
	parts_find(&reader, cursor_over(file->items, file->count));
	require(&reader, reader.parts[PROFILE_TYPES].position);
	tables_reserve(&reader);
	part_read(&reader, PROFILE_STRINGS, string_parse);
	reader.time_key = known_string(profile, PROFILE_TIME_KEY);
	reader.time_unit = known_string(profile, "nanoseconds");
	part_read(&reader, PROFILE_TYPES, type_parse);
	part_read(&reader, PART_HEADER, header_parse);
	part_read(&reader, PROFILE_FUNCTIONS, function_parse);
	part_read(&reader, PROFILE_MAPPINGS, mapping_parse);
	part_read(&reader, PROFILE_LOCATIONS, location_parse);
	part_read(&reader, PROFILE_SAMPLES, sample_parse);
	if (reader.error)
		return reader.error;

	/* pprof's rule: without a default type, the last is the default. */
	while (profile->default_type + 1 < profile->type_count &&
	       profile->types[profile->default_type].name != reader.default_type)
		profile->default_type++;
	*ret = TAKE_PTR(reader.profile);
	return 0;
}
