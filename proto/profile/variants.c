#include "proto/profile/variants.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/labels.h"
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

static void use_add(struct file_use *use, struct file_use more)
{
	if (!more.presence)
		return;
	use->service = !use->presence || use->service == more.service ? more.service : 0;
	use->presence |= more.presence;
	use->main_weight += more.main_weight;
	use->weight += more.weight;
}

/* Returns them by variant. */
static struct file_use *uses_find(const struct variants *variants, const struct profile *profile)
{
	_cleanup_(freep) struct file_use *by_location =
		xcalloc(profile->locations.count, sizeof(*by_location));
	struct file_use *by_variant = xcalloc(variants->all.count, sizeof(*by_variant));
	_cleanup_(interner_deinit) struct interner services = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		const char *service = profile_label_text(profile, &sample, SERVICE_KEY);
		struct file_use use = { .service = 1 + interner_add(&services, &service,
								    sizeof(service)) };

		use.weight = __builtin_fabs((double)sample.values[profile->default_type]);
		use.main_weight = sample.values[profile->default_type] > 0 ? use.weight : 0;
		for (size_t j = 0; j < profile->type_count; j++)
			if (sample.values[j])
				use.presence |= sample.values[j] < 0 ? IN_BASE : IN_MAIN;
		for (size_t j = 0; j < sample.depth; j++)
			use_add(&by_location[sample.locations[j]], use);
	}
	for (size_t i = 0; i < profile->locations.count; i++)
		for (size_t j = variants->starts[i]; j < variants->starts[i + 1]; j++)
			use_add(&by_variant[variants->numbers.items[j]], by_location[i]);
	return by_variant;
}

static void sides_align(struct variants *variants, const struct profile *profile)
{
	size_t files = interner_count(&variants->files);
	_cleanup_(freep) struct file_use *uses = uses_find(variants, profile);
	_cleanup_(freep) struct file_use *by_file = xcalloc(files, sizeof(*by_file));
	_cleanup_(freep) double *heaviest = xcalloc(files, sizeof(*heaviest));
	_cleanup_(freep) uint32_t *aliases = xcalloc(files, sizeof(*aliases));

	variants->presences = xcalloc(variants->all.count, 1);
	variants->module_presences = xcalloc(interner_count(&variants->modules), 1);
	for (size_t i = 0; i < variants->all.count; i++) {
		const struct variant *variant = &variants->all.items[i];

		variants->presences[i] = uses[i].presence;
		variants->module_presences[variant->module] |= uses[i].presence;
		use_add(&by_file[variant->file], uses[i]);
		if (uses[i].weight > heaviest[variant->file]) {
			heaviest[variant->file] = uses[i].weight;
			by_file[variant->file].hottest = variant->name;
		}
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
	if (profile_is_difference(profile))
		sides_align(variants, profile);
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
