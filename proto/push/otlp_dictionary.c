#include "proto/push/otlp_dictionary.h"

#include "base/alloc.h"
#include "proto/profile/frame_kind.h"
#include "proto/profile/labels.h"
#include "proto/push/otlp.pb-c.h"
#include "proto/push/pack.h"

void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *profile)
{
	*dictionary = (struct otlp_dictionary){
		.profile = profile, .locations = xcalloc(profile->locations.count, sizeof(uint32_t))
	};
	/* OTLP advises zeroed ids in link 0, but Parca refuses them. */
	for (size_t table = 0; table < OTLP_TABLES; table++)
		interner_add_string(&dictionary->tables[table], "");
}

void otlp_dictionary_deinit(struct otlp_dictionary *dictionary)
{
	for (size_t table = 0; table < OTLP_TABLES; table++)
		interner_deinit(&dictionary->tables[table]);
	free(dictionary->locations);
	vector_free(&dictionary->stack);
	vector_free(&dictionary->packed);
}

static uint32_t entry_add(struct otlp_dictionary *dictionary, enum otlp_table table,
			  const ProtobufCMessage *entry)
{
	dictionary->packed.count = 0;
	pack_append(&dictionary->packed, entry);
	return interner_add(&dictionary->tables[table], dictionary->packed.items,
			    dictionary->packed.count);
}

uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text)
{
	return interner_add_string(&dictionary->tables[OTLP_STRINGS], text);
}

static uint32_t string_copy(struct otlp_dictionary *dictionary, uint32_t number)
{
	return interner_copy(&dictionary->tables[OTLP_STRINGS], &dictionary->profile->strings,
			     number);
}

/* The value is inline, since backends do not look values up among the strings. */
uint32_t otlp_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text)
{
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT;
	Otlp__Value value = OTLP__VALUE__INIT;

	value.text = (char *)text;
	attribute.key = otlp_string(dictionary, key);
	attribute.value = &value;
	return entry_add(dictionary, OTLP_ATTRIBUTES, &attribute.base);
}

static uint32_t mapping_add(struct otlp_dictionary *dictionary, const struct profile_mapping *from)
{
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;
	uint32_t build_id;

	mapping.start = from->start;
	mapping.limit = from->limit;
	mapping.offset = from->offset;
	mapping.path = string_copy(dictionary, from->path);
	if (from->build_id) {
		build_id = otlp_attribute(dictionary, "process.executable.build_id.gnu",
					  profile_string(dictionary->profile, from->build_id));
		mapping.n_attributes = 1;
		mapping.attributes = &build_id;
	}
	return entry_add(dictionary, OTLP_MAPPINGS, &mapping.base);
}

static uint32_t function_add(struct otlp_dictionary *dictionary, uint32_t number)
{
	const struct profile_function *from = profile_function(dictionary->profile, number);
	Otlp__Function function = OTLP__FUNCTION__INIT;

	function.name = string_copy(dictionary, from->name);
	function.system_name = string_copy(dictionary, from->symbol);
	function.filename = string_copy(dictionary, from->file);
	function.start_line = from->start_line;
	return entry_add(dictionary, OTLP_FUNCTIONS, &function.base)
	       << dictionary->doubles_functions;
}

/* As the semantic conventions name it. */
static const char *frame_type(enum frame_kind kind)
{
	static const char *const types[] = {
		[FRAME_KIND_KERNEL] = "kernel",	  [FRAME_KIND_GO] = "go",
		[FRAME_KIND_RUST] = "rust",	  [FRAME_KIND_PYTHON] = "cpython",
		[FRAME_KIND_RUBY] = "ruby",	  [FRAME_KIND_JAVA] = "jvm",
		[FRAME_KIND_JAVASCRIPT] = "v8js", [FRAME_KIND_PHP] = "php",
		[FRAME_KIND_DOTNET] = "dotnet",	  [FRAME_KIND_PERL] = "perl",
		[FRAME_KIND_ERLANG] = "beam",	  [FRAME_KIND_LUA] = "luajit",
	};

	return kind < ARRAY_SIZE(types) && types[kind] ? types[kind] : "native";
}

static uint32_t location_add(struct otlp_dictionary *dictionary, uint32_t number)
{
	const struct profile *profile = dictionary->profile;
	const struct profile_mapping *mapping = profile_location_mapping(profile, number);
	struct profile_lines lines = profile_location_lines(profile, number);
	_cleanup_(freep) Otlp__Line *items = xcalloc(lines.count, sizeof(Otlp__Line));
	_cleanup_(freep) Otlp__Line **pointers = xcalloc(lines.count, sizeof(Otlp__Line *));
	enum frame_kind kind = frame_kind_find(
		profile, profile_function(profile, lines.items[0].function), mapping);
	uint32_t type = otlp_attribute(dictionary, "profile.frame.type", frame_type(kind));
	Otlp__Location location = OTLP__LOCATION__INIT;

	for (size_t i = 0; i < lines.count; i++) {
		pointers[i] = &items[i];
		otlp__line__init(&items[i]);
		items[i].function = function_add(dictionary, lines.items[i].function);
		items[i].line = lines.items[i].line;
	}
	location.mapping = mapping ? mapping_add(dictionary, mapping) : 0;
	location.n_lines = lines.count;
	location.lines = pointers;
	location.n_attributes = 1;
	location.attributes = &type;
	return entry_add(dictionary, OTLP_LOCATIONS, &location.base);
}

uint32_t otlp_stack(struct otlp_dictionary *dictionary, const struct profile_sample *sample)
{
	Otlp__Stack stack = OTLP__STACK__INIT;

	dictionary->stack.count = 0;
	for (size_t i = 0; i < sample->depth; i++) {
		uint32_t *index = &dictionary->locations[sample->locations[i]];

		if (!*index)
			*index = location_add(dictionary, sample->locations[i]);
		vector_push(&dictionary->stack, *index);
	}
	stack.n_locations = dictionary->stack.count;
	stack.locations = dictionary->stack.items;
	return entry_add(dictionary, OTLP_STACKS, &stack.base);
}

/* An id of another length is none. */
static ProtobufCBinaryData id_parse(const char *digits, uint8_t *bytes, size_t size)
{
	if (strlen(digits) != 2 * size)
		return (ProtobufCBinaryData){};
	for (size_t i = 0; i < size; i++)
		bytes[i] = strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	return (ProtobufCBinaryData){ .len = size, .data = bytes };
}

uint32_t otlp_link(struct otlp_dictionary *dictionary, const struct profile_sample *sample)
{
	const struct profile *profile = dictionary->profile;
	Otlp__Link link = OTLP__LINK__INIT;
	uint8_t trace[16], span[8];

	link.span_id = id_parse(profile_label_text(profile, sample, SPAN_KEY), span, sizeof(span));
	link.trace_id =
		id_parse(profile_label_text(profile, sample, TRACE_KEY), trace, sizeof(trace));
	return link.span_id.len ? entry_add(dictionary, OTLP_LINKS, &link.base) : 0;
}

struct buffer otlp_dictionary_pack(const struct otlp_dictionary *dictionary)
{
	Otlp__Dictionary message = OTLP__DICTIONARY__INIT;
	const struct {
		size_t *count;
		ProtobufCBinaryData **entries;
	} fields[OTLP_TABLES] = {
		[OTLP_MAPPINGS] = { &message.n_mappings, &message.mappings },
		[OTLP_LOCATIONS] = { &message.n_locations, &message.locations },
		[OTLP_FUNCTIONS] = { &message.n_functions, &message.functions },
		[OTLP_LINKS] = { &message.n_links, &message.links },
		[OTLP_STRINGS] = { &message.n_strings, &message.strings },
		[OTLP_ATTRIBUTES] = { &message.n_attributes, &message.attributes },
		[OTLP_STACKS] = { &message.n_stacks, &message.stacks },
	};
	struct buffer packed = {};

	for (size_t table = 0; table < OTLP_TABLES; table++) {
		const struct interner *from = &dictionary->tables[table];
		size_t copies = table == OTLP_FUNCTIONS && dictionary->doubles_functions ? 2 : 1;
		size_t count = 1 + (interner_count(from) - 1) * copies;
		ProtobufCBinaryData *entries = xcalloc(count, sizeof(*entries));

		for (size_t i = 0; i < count; i++) {
			uint32_t number = (i + copies - 1) / copies;

			entries[i] =
				(ProtobufCBinaryData){ .len = interner_size(from, number),
						       .data = (void *)interner_get(from, number) };
		}
		*fields[table].count = count;
		*fields[table].entries = entries;
	}
	pack_append(&packed, &message.base);
	for (size_t table = 0; table < OTLP_TABLES; table++)
		free(*fields[table].entries);
	return packed;
}
