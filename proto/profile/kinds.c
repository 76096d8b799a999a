#include "proto/profile/kinds.h"

#include <strings.h>

#include "base/text.h"
#include "proto/profile/rewrite.h"

#define TIME "nanoseconds"

/* clang-format off */
const struct kind_entry kinds[KIND_COUNT] = {
	[KIND_CPU] = { .name = "cpu", .pushed_name = "process_cpu",
		.types = { { "samples", "count" }, { "cpu", TIME },
			   { "cpu_user", TIME }, { "cpu_system", TIME } },
		.type_count = 4, .default_type = 1, .period_type = { "cpu", TIME } },
	[KIND_WALL] = { .name = "wall", .pushed_name = "wall",
		.types = { { "wall", TIME }, { "wall_busy", TIME }, { "wall_idle", TIME } },
		.type_count = 3, .default_type = WALL_ALL, .period_type = { "wall", TIME } },
	[KIND_HEAP] = { .name = "heap", .pushed_name = "memory",
		.types = { { "alloc_objects", "count" }, { "alloc_space", "bytes" },
			   { "inuse_objects", "count" }, { "inuse_space", "bytes" } },
		.type_count = 4, .default_type = HEAP_IN_USE_BYTES,
		.period_type = { "space", "bytes" }, .pushes_all_types = true, .is_level = true },
	[KIND_MEMORY] = { .name = "memory", .pushed_name = "memory",
		.types = { { "resident", "bytes" } }, .type_count = 1,
		.period_type = { "space", "bytes" }, .is_level = true },
};
/* clang-format on */

enum kind kind_by_name(const char *name)
{
	enum kind kind = 0;

	while (kind < KIND_COUNT && strcasecmp(kinds[kind].name, name) != 0)
		kind++;
	return kind;
}

enum kind kind_by_type(const char *name)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		for (size_t i = 0; i < kinds[kind].type_count; i++)
			if (text_equal(kinds[kind].types[i].name, name))
				return kind;
	return KIND_COUNT;
}

enum kind profile_kind(const struct profile *profile)
{
	enum kind kind =
		kind_by_type(profile_string(profile, profile->types[profile->default_type].name));

	return kind < KIND_COUNT ? kind : KIND_CPU;
}

struct profile *profile_create_of_kind(enum kind kind, uint64_t period)
{
	const struct kind_entry *entry = &kinds[kind];
	struct profile *profile = profile_create();

	for (size_t i = 0; i < entry->type_count; i++)
		profile->types[i] =
			profile_type(profile, entry->types[i].name, entry->types[i].unit);
	profile->type_count = entry->type_count;
	profile->default_type = entry->default_type;
	profile->period_type =
		profile_type(profile, entry->period_type.name, entry->period_type.unit);
	profile->period = period;
	return profile;
}

bool type_is_level(const char *name)
{
	return text_after(name, "inuse_") || kind_by_type(name) == KIND_MEMORY;
}

bool profile_shows_level(const struct profile *profile)
{
	return type_is_level(profile_string(profile, profile->types[profile->default_type].name));
}

static void resident_drop(struct profile *profile, const struct profile_sample *sample,
			  struct sample_change *change, void *context)
{
	const struct profile_label *resident = profile_label(profile, sample, RESIDENT_KEY);

	(void)context;
	if (resident && !profile_label(profile, sample, KILLED_KEY))
		vector_remove(&change->labels, resident - sample->labels, 1);
}

void profile_forget_levels(struct profile *profile)
{
	uint32_t gauges = 0;

	for (size_t type = 0; type < profile->type_count; type++)
		if (type_is_level(profile_string(profile, profile->types[type].name)))
			gauges |= 1U << type;
	if (!gauges)
		return;
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (profile_label(profile, &sample, KILLED_KEY))
			continue;
		for (size_t type = 0; type < profile->type_count; type++)
			if (gauges >> type & 1)
				profile->values.items[i * profile->type_count + type] = 0;
	}
	profile_rewrite(profile, resident_drop, NULL);
}
