#include "proto/profile/variants.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/paths.h"

struct source {
	uint32_t function;
	uint32_t module; /* a mapping's path plus 1, or 0 */
	uint32_t is_kernel;
};

static struct variant variant_make(struct variants *variants, const struct profile *profile,
				   uint32_t number, const struct profile_mapping *mapping)
{
	const struct profile_function *function = profile_function(profile, number);
	const char *module = profile_string(profile, mapping ? mapping->path : 0);
	_cleanup_(vector_freep) struct buffer path = {};

	path_normalize(profile_string(profile, function->file), &path);
	return (struct variant){
		.name = function->name,
		.file = interner_add_string(&variants->files, buffer_string(&path)),
		.module = interner_add_string(&variants->modules, text_base_name(module)),
		.start_line = function->start_line,
		.is_anonymous = text_equal(profile_string(profile, function->name), "(anonymous)"),
		.kind = frame_kind_find(profile, function, mapping),
	};
}

static void locations_read(struct variants *variants, const struct profile *profile)
{
	_cleanup_(interner_deinit) struct interner sources = {};

	for (uint32_t i = 0; i < profile->locations.count; i++) {
		const struct profile_mapping *mapping = profile_location_mapping(profile, i);
		struct profile_lines lines = profile_location_lines(profile, i);

		vector_foreach(line, &lines) {
			struct source source = { .function = line->function,
						 .module = mapping ? 1 + mapping->path : 0,
						 .is_kernel = mapping && mapping->is_kernel };
			uint32_t number = interner_add(&sources, &source, sizeof(source));

			if (number == variants->all.count)
				vector_push(&variants->all, variant_make(variants, profile,
									 line->function, mapping));
			vector_push(&variants->numbers, number);
		}
		variants->starts[i + 1] = variants->numbers.count;
	}
}

static void presences_find(struct variants *variants, const struct profile *profile)
{
	_cleanup_(freep) uint8_t *by_location = xcalloc(profile->locations.count, 1);

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint8_t presence = 0;

		for (size_t j = 0; j < profile->type_count; j++)
			if (sample.values[j])
				presence |= sample.values[j] < 0 ? IN_BASE : IN_MAIN;
		for (size_t j = 0; j < sample.depth; j++)
			by_location[sample.locations[j]] |= presence;
	}
	variants->presences = xcalloc(variants->all.count, 1);
	for (size_t i = 0; i < profile->locations.count; i++)
		for (size_t j = variants->starts[i]; j < variants->starts[i + 1]; j++)
			variants->presences[variants->numbers.items[j]] |= by_location[i];
}

static void sides_align(struct variants *variants)
{
	_cleanup_(freep) uint8_t *by_file = xcalloc(interner_count(&variants->files), 1);
	_cleanup_(freep) uint32_t *aliases =
		xcalloc(interner_count(&variants->files), sizeof(*aliases));

	variants->module_presences = xcalloc(interner_count(&variants->modules), 1);
	for (size_t i = 0; i < variants->all.count; i++) {
		by_file[variants->all.items[i].file] |= variants->presences[i];
		variants->module_presences[variants->all.items[i].module] |= variants->presences[i];
	}
	variants->moves = moves_find(&variants->files, by_file, aliases);
	vector_foreach(variant, &variants->all)
		variant->file = aliases[variant->file];
}

void variants_init(struct variants *variants, const struct profile *profile)
{
	*variants = (struct variants){ .starts = xcalloc(profile->locations.count + 1,
							 sizeof(*variants->starts)) };
	interner_add_string(&variants->files, "");
	interner_add_string(&variants->modules, "");
	locations_read(variants, profile);
	if (!profile_is_difference(profile))
		return;
	presences_find(variants, profile);
	sides_align(variants);
}

void variants_deinit(struct variants *variants)
{
	vector_free(&variants->all);
	interner_deinit(&variants->files);
	interner_deinit(&variants->modules);
	free(variants->starts);
	vector_free(&variants->numbers);
	free(variants->presences);
	free(variants->module_presences);
	free(variants->moves);
}
