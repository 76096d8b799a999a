/*
 * Protobuf messages that follow each other read as one, so each element is
 * packed on its own. A profile that goes to a stream is never in memory twice.
 */
#include "proto/formats/pprof.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof.pb-c.h"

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

	/* Of the element that is being packed. */
	struct u64_vector locations;
	VECTOR(Pprof__Label) labels;
	VECTOR(Pprof__Line) lines;
	VECTOR(void *) pointers;
};

static void put(struct encoder *encoder, const Pprof__Profile *part)
{
	struct buffer *packed = &encoder->packed;
	size_t size = pprof__profile__get_packed_size(part);

	vector_reserve(packed, packed->count + size);
	packed->count += pprof__profile__pack(part, packed->items + packed->count);
	if (!encoder->out || packed->count < FLUSH_SIZE)
		return;
	fwrite(packed->items, 1, packed->count, encoder->out);
	packed->count = 0;
}

#define ROOM_FOR(vector, wanted) (vector_reserve(vector, wanted), (vector)->items)

#define PUT_ONE(encoder, field, element)                     \
	do {                                                 \
		Pprof__Profile part_ = PPROF__PROFILE__INIT; \
		typeof(element) pointer_ = (element);        \
		part_.n_##field = 1;                         \
		part_.field = &pointer_;                     \
		put(encoder, &part_);                        \
	} while (0)

/* The main mapping changes places with the first, as pprof takes that for the executable. */
static uint32_t mapping_position(const struct profile *profile, uint32_t number)
{
	if (number == profile->main_mapping)
		return 0;
	return number ?: profile->main_mapping;
}

static Pprof__ValueType value_type(struct profile_type type)
{
	Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;

	message.type = type.name;
	message.unit = type.unit;
	return message;
}

static void header_put(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	Pprof__ValueType period_type = value_type(profile->period_type);
	Pprof__Profile header = PPROF__PROFILE__INIT;

	for (size_t i = 0; i < profile->type_count; i++) {
		Pprof__ValueType type = value_type(profile->types[i]);

		PUT_ONE(encoder, sample_types, &type);
	}
	vector_foreach(comment, &profile->comments) {
		Pprof__Profile part = PPROF__PROFILE__INIT;

		part.n_comments = 1;
		part.comments = &(int64_t){ *comment };
		put(encoder, &part);
	}
	header.time_nanos = (int64_t)profile->time;
	header.duration_nanos = (int64_t)profile->duration;
	header.period_type = &period_type;
	header.period = (int64_t)profile->period;
	header.default_sample_type = profile->types[profile->default_type].name;
	put(encoder, &header);
}

/* @time may be 0. */
static void sample_put(struct encoder *encoder, uint32_t number, const int64_t *values,
		       uint64_t time)
{
	struct profile_sample sample = profile_sample(encoder->profile, number);
	size_t label_count = sample.label_count + (time != 0);
	uint64_t *locations = ROOM_FOR(&encoder->locations, sample.depth);
	Pprof__Label *labels = ROOM_FOR(&encoder->labels, label_count);
	Pprof__Label **pointers = (void *)ROOM_FOR(&encoder->pointers, label_count);
	Pprof__Sample message = PPROF__SAMPLE__INIT;

	for (size_t i = 0; i < sample.depth; i++)
		locations[i] = sample.locations[i] + 1;
	for (size_t i = 0; i < label_count; i++) {
		pointers[i] = &labels[i];
		pprof__label__init(&labels[i]);
		if (i < sample.label_count) {
			labels[i].key = sample.labels[i].key;
			labels[i].text = sample.labels[i].text;
			labels[i].number = sample.labels[i].number;
		} else {
			/* These two strings follow the profile's own. */
			labels[i].key = interner_count(&encoder->profile->strings);
			labels[i].unit = labels[i].key + 1;
			labels[i].number = (int64_t)time;
		}
	}
	message.n_locations = sample.depth;
	message.locations = locations;
	message.n_values = encoder->profile->type_count;
	message.values = (int64_t *)values;
	message.n_labels = label_count;
	message.labels = pointers;
	PUT_ONE(encoder, samples, &message);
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
	Pprof__Mapping message = PPROF__MAPPING__INIT;

	message.id = position + 1;
	message.start = mapping->start;
	message.limit = mapping->limit;
	message.offset = mapping->offset;
	message.path = mapping->path;
	message.build_id = mapping->build_id;
	message.has_functions = !mapping->is_unnamed;
	message.has_filenames = message.has_line_numbers = message.has_inline_frames =
		*u64_vector_at(&encoder->has_lines, number) != 0;
	PUT_ONE(encoder, mappings, &message);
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
	const struct profile_mapping *mapping = profile_location_mapping(profile, number);
	struct profile_lines lines = profile_location_lines(profile, number);
	Pprof__Line *messages = ROOM_FOR(&encoder->lines, lines.count);
	Pprof__Line **pointers = (void *)ROOM_FOR(&encoder->pointers, lines.count);
	Pprof__Location message = PPROF__LOCATION__INIT;

	message.id = number + 1;
	message.address = location->address;
	message.n_lines =
		encoder->is_export && name_is_placeholder(profile, number) ? 0 : lines.count;
	message.lines = pointers;
	for (size_t i = 0; i < message.n_lines; i++) {
		pointers[i] = &messages[i];
		pprof__line__init(&messages[i]);
		messages[i].function = function_id(encoder, lines.items[i].function);
		messages[i].line = lines.items[i].line;
	}
	if (mapping) {
		message.mapping = mapping_position(profile, location->mapping) + 1;
		*u64_vector_at(&encoder->has_lines, location->mapping) |= lines.items[0].line;
	}
	PUT_ONE(encoder, locations, &message);
}

static void function_put(struct encoder *encoder, uint32_t index)
{
	const struct profile_function *function =
		profile_function(encoder->profile, encoder->functions.items[index]);
	Pprof__Function message = PPROF__FUNCTION__INIT;

	message.id = index + 1;
	message.name = function->name;
	message.system_name = function->symbol;
	message.filename = function->file;
	message.start_line = function->start_line;
	PUT_ONE(encoder, functions, &message);
}

/* Returns the bytes that have not been written to @out. */
static struct buffer profile_put(const struct profile *profile, FILE *out, bool is_export)
{
	struct encoder encoder = { .profile = profile, .out = out, .is_export = is_export };
	bool is_timed = is_export && profile->moments.count;

	header_put(&encoder);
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
		PUT_ONE(&encoder, strings, (char *)profile_string(profile, i));
	if (is_timed) {
		PUT_ONE(&encoder, strings, (char *)PROFILE_TIME_KEY);
		PUT_ONE(&encoder, strings, (char *)"nanoseconds");
	}
	vector_free(&encoder.locations);
	vector_free(&encoder.labels);
	vector_free(&encoder.lines);
	vector_free(&encoder.pointers);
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
