/* A profile that goes to a stream is written an element at a time, and is never in memory twice. */
#include "proto/formats/pprof.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof_fields.h"
#include "proto/formats/wire_write.h"

#define FLUSH_SIZE (64 * KIB)

/* Compressing in one piece is faster, but has the whole plain text in memory. */
#define LARGEST_IN_ONE_PIECE (4 * MIB)

struct encoder {
	const struct profile *profile;
	FILE *out; /* or NULL, and all stays in @packed */
	bool is_export;
	struct buffer packed;
	struct u64_vector function_ids; /* by number; 0 for one that no location shows */
	struct u32_vector functions;	/* by id, less 1 */
	struct u64_vector has_lines;	/* by mapping */
};

static void flush_if_full(struct encoder *encoder)
{
	if (!encoder->out || encoder->packed.count < FLUSH_SIZE)
		return;
	fwrite(encoder->packed.items, 1, encoder->packed.count, encoder->out);
	encoder->packed.count = 0;
}

/* Writes a message whose field N is the number @values[N]. */
WIRE_INLINE void numbers_put(struct buffer *out, uint32_t field, const uint64_t *values,
			     size_t count)
{
	size_t start = wire_begin(out, field);

	for (uint32_t i = 1; i < count; i++)
		wire_put_number(out, i, values[i]);
	wire_end(out, start);
}

#define NUMBERS_PUT(out, field, ...)                                   \
	do {                                                           \
		const uint64_t values_[] = { __VA_ARGS__ };            \
		numbers_put(out, field, values_, ARRAY_SIZE(values_)); \
	} while (0)

/* The main mapping changes places with the first, as pprof takes that for the executable. */
static uint32_t mapping_position(const struct profile *profile, uint32_t number)
{
	if (number == profile->main_mapping)
		return 0;
	return number ?: profile->main_mapping;
}

static void type_put(struct buffer *out, uint32_t field, struct profile_type type)
{
	NUMBERS_PUT(out, field, [TYPE_NAME] = type.name, [TYPE_UNIT] = type.unit);
}

static void header_put(struct buffer *out, const struct profile *profile)
{
	for (size_t i = 0; i < profile->type_count; i++)
		type_put(out, PROFILE_TYPES, profile->types[i]);
	vector_foreach(comment, &profile->comments) {
		size_t start = wire_begin(out, PROFILE_COMMENTS);

		wire_put_varint(out, *comment);
		wire_end(out, start);
	}
	wire_put_number(out, PROFILE_TIME, profile->time);
	wire_put_number(out, PROFILE_DURATION, profile->duration);
	type_put(out, PROFILE_PERIOD_TYPE, profile->period_type);
	wire_put_number(out, PROFILE_PERIOD, profile->period);
	wire_put_number(out, PROFILE_DEFAULT_TYPE, profile->types[profile->default_type].name);
}

/* @time may be 0. */
static void sample_put(struct encoder *encoder, uint32_t number, const int64_t *values,
		       uint64_t time)
{
	struct profile_sample sample = profile_sample(encoder->profile, number);
	/* The two strings of a timestamp follow the profile's own. */
	uint32_t time_key = interner_count(&encoder->profile->strings);
	struct buffer *out = &encoder->packed;
	size_t start = wire_begin(out, PROFILE_SAMPLES), list = wire_begin(out, SAMPLE_LOCATIONS);

	for (size_t i = 0; i < sample.depth; i++)
		wire_put_varint(out, sample.locations[i] + 1);
	wire_end(out, list);
	list = wire_begin(out, SAMPLE_VALUES);
	for (size_t i = 0; i < encoder->profile->type_count; i++)
		wire_put_varint(out, values[i]);
	wire_end(out, list);
	for (size_t i = 0; i < sample.label_count; i++)
		NUMBERS_PUT(out, SAMPLE_LABELS, [LABEL_KEY] = sample.labels[i].key,
			    [LABEL_TEXT] = sample.labels[i].text,
			    [LABEL_NUMBER] = sample.labels[i].number);
	if (time)
		NUMBERS_PUT(out, SAMPLE_LABELS, [LABEL_KEY] = time_key, [LABEL_NUMBER] = time,
			    [LABEL_UNIT] = time_key + 1);
	wire_end(out, start);
	flush_if_full(encoder);
}

/* Each timestamped share becomes a sample of its own. */
static void timed_samples_put(struct encoder *encoder)
{
	static const int64_t nothing[PROFILE_MAX_TYPES];
	const struct profile *profile = encoder->profile;
	_cleanup_(freep) int64_t *rest = profile_untimed_values(profile);

	vector_foreach(moment, &profile->moments) {
		const struct profile_share *share = profile_share(profile, moment);

		sample_put(encoder, moment->sample, share->values,
			   share->spread ? 0 : moment->time);
	}
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		const int64_t *values = rest + i * profile->type_count;

		if (memcmp(values, nothing, profile->type_count * sizeof(*values)) != 0)
			sample_put(encoder, i, values, 0);
	}
}

static void mapping_put(struct encoder *encoder, uint32_t position)
{
	uint32_t number = mapping_position(encoder->profile, position);
	const struct profile_mapping *mapping = interner_get(&encoder->profile->mappings, number);
	bool has_lines = *u64_vector_at(&encoder->has_lines, number);

	NUMBERS_PUT(&encoder->packed,
		    PROFILE_MAPPINGS, [MAPPING_ID] = position + 1, [MAPPING_START] = mapping->start,
		    [MAPPING_LIMIT] = mapping->limit, [MAPPING_OFFSET] = mapping->offset,
		    [MAPPING_PATH] = mapping->path, [MAPPING_BUILD_ID] = mapping->build_id,
		    [MAPPING_HAS_FUNCTIONS] = !mapping->is_unnamed, [MAPPING_HAS_FILES] = has_lines,
		    [MAPPING_HAS_LINES] = has_lines, [MAPPING_HAS_INLINED] = has_lines);
	flush_if_full(encoder);
}

static uint64_t function_id(struct encoder *encoder, uint32_t number)
{
	uint64_t *id = u64_vector_at(&encoder->function_ids, number);

	if (!*id) {
		vector_push(&encoder->functions, number);
		*id = encoder->functions.count;
	}
	return *id;
}

/* Other profilers leave a mapping's flags unset, and name its code all the same. */
static bool name_is_placeholder(const struct profile *profile, uint32_t location)
{
	const struct profile_mapping *mapping = profile_location_mapping(profile, location);
	uint32_t function = profile_location_lines(profile, location).items[0].function;
	const char *rest;

	if (!mapping || !mapping->is_unnamed)
		return false;
	rest = text_after(profile_string(profile, profile_function(profile, function)->name),
			  text_base_name(profile_string(profile, mapping->path)));
	return rest && text_after(rest, "+0x");
}

static void location_put(struct encoder *encoder, uint32_t number)
{
	const struct profile *profile = encoder->profile;
	const struct profile_location *location = &profile->locations.items[number];
	struct profile_lines lines = profile_location_lines(profile, number);
	struct buffer *out = &encoder->packed;
	size_t start = wire_begin(out, PROFILE_LOCATIONS);

	wire_put_number(out, LOCATION_ID, number + 1);
	if (location->mapping != PROFILE_NONE) {
		wire_put_number(out, LOCATION_MAPPING,
				mapping_position(profile, location->mapping) + 1);
		*u64_vector_at(&encoder->has_lines, location->mapping) |= lines.items[0].line;
	}
	wire_put_number(out, LOCATION_ADDRESS, location->address);
	if (encoder->is_export && name_is_placeholder(profile, number))
		lines.count = 0;
	vector_foreach(line, &lines)
		NUMBERS_PUT(out,
			    LOCATION_LINES, [LINE_FUNCTION] = function_id(encoder, line->function),
			    [LINE_NUMBER] = line->line);
	wire_end(out, start);
	flush_if_full(encoder);
}

static void function_put(struct encoder *encoder, uint32_t index)
{
	const struct profile_function *function =
		profile_function(encoder->profile, encoder->functions.items[index]);

	NUMBERS_PUT(&encoder->packed, PROFILE_FUNCTIONS, [FUNCTION_ID] = index + 1,
		    [FUNCTION_NAME] = function->name, [FUNCTION_SYMBOL] = function->symbol,
		    [FUNCTION_FILE] = function->file, [FUNCTION_START] = function->start_line);
	flush_if_full(encoder);
}

static void string_put(struct encoder *encoder, const char *text)
{
	wire_put_bytes(&encoder->packed, PROFILE_STRINGS, text, strlen(text));
	flush_if_full(encoder);
}

/* Returns the bytes that have not been written to @out. */
static struct buffer profile_put(const struct profile *profile, FILE *out, bool is_export)
{
	struct encoder encoder = { .profile = profile, .out = out, .is_export = is_export };
	bool is_timed = is_export && profile->moments.count;

	header_put(&encoder.packed, profile);
	if (is_timed)
		timed_samples_put(&encoder);
	for (uint32_t i = 0; !is_timed && i < profile_sample_count(profile); i++)
		sample_put(&encoder, i, profile_sample(profile, i).values, 0);
	for (uint32_t i = 0; i < profile->locations.count; i++)
		location_put(&encoder, i);
	for (uint32_t i = 0; i < interner_count(&profile->mappings); i++)
		mapping_put(&encoder, i);
	for (uint32_t i = 0; i < encoder.functions.count; i++)
		function_put(&encoder, i);
	for (uint32_t i = 0; i < interner_count(&profile->strings); i++)
		string_put(&encoder, profile_string(profile, i));
	if (is_timed) {
		string_put(&encoder, PROFILE_TIME_KEY);
		string_put(&encoder, "nanoseconds");
	}
	vector_free(&encoder.function_ids);
	vector_free(&encoder.functions);
	vector_free(&encoder.has_lines);
	return encoder.packed;
}

static void stream_write(const struct profile *profile, FILE *out, bool is_export)
{
	_cleanup_(fclosep) FILE *zipped = gzip_open(out);
	_cleanup_(vector_freep) struct buffer rest = profile_put(profile, zipped, is_export);

	fwrite(rest.items, 1, rest.count, zipped);
}

void pprof_export(const struct profile *profile, FILE *out)
{
	stream_write(profile, out, true);
}

static struct buffer encode_as_stream(const struct profile *profile)
{
	char *bytes;
	size_t size;
	FILE *out = xopen_memstream(&bytes, &size);

	stream_write(profile, out, false);
	fclose(out);
	return (struct buffer){ .items = (uint8_t *)bytes, .count = size, .capacity = size };
}

struct buffer pprof_encode(const struct profile *profile)
{
	_cleanup_(vector_freep) struct buffer plain = {};

	if (profile_memory(profile) > LARGEST_IN_ONE_PIECE)
		return encode_as_stream(profile);
	plain = profile_put(profile, NULL, false);
	return gzip_compress(&plain);
}
