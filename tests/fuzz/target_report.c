/* Whatever is read must survive being merged, compared and written in every format. */
#include <jansson.h>

#include "base/text.h"
#include "daemon/views/formats.h"
#include "proto/formats/read.h"
#include "proto/profile/filter.h"
#include "proto/profile/quantity.h"
#include "tests/fuzz/target.h"

/* A timeline repeats a sample as often as it counts, which would make each input slow. */
#define MAX_TICKS 1000

static bool has_few_ticks(const struct profile *profile)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < profile->values.count; i++) {
		const char *unit =
			profile_string(profile, profile->types[i % profile->type_count].unit);
		uint64_t value = magnitude(profile->values.items[i]);

		sum += MIN(text_equal(unit, "nanoseconds") ? value / (profile->period ?: 1) : value,
			   MAX_TICKS);
	}
	return sum < MAX_TICKS;
}

static void format_try(const struct format *format, const struct profile *profile, size_t columns)
{
	struct view view = { "title", .terminal = { columns, 24, true, columns % 2 } };
	bool is_flames = format->write == flamegraph_write,
	     is_timeline = format->write == firefox_write;
	_cleanup_(freep) char *text = NULL;
	json_auto_t *json = NULL;
	size_t length = 0;
	FILE *out;

	if ((format->refuse && format->refuse(profile, &view)) ||
	    (is_timeline && !has_few_ticks(profile)) ||
	    (profile_is_difference(profile) && !(format->flags & FORMAT_SHOWS_DIFFERENCES)))
		return;
	out = xopen_memstream(&text, &length);
	(is_flames ? flamegraph_write_data : format->write)(profile, &view, out);
	fclose(out);
	free(view.note);
	if (is_flames || is_timeline || format->write == json_write) {
		json = json_loadb(text, length, JSON_DECODE_INT_AS_REAL, NULL);
		REQUIRE(json && !strchr(text, '<'));
	}
}

static void filter_try(struct profile *profile, size_t choice)
{
	_cleanup_(filter_deinit) struct filter filter = { .drops_kernel = choice % 2 };
	const char *key = "pid";

	REQUIRE(!filter_set_pattern(&filter, choice / 2 % FILTER_PATTERN_COUNT, "[a-m]$"));
	filter_apply(&filter, profile);
	profile_add_label_frames(profile, &(struct string_vector){ &key, 1, 1 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	_cleanup_(freep) char *why = NULL;

	if (profile_read(&(struct buffer){ (uint8_t *)data, size, size }, MIB, &profile, &why)) {
		REQUIRE(why);
		return 0;
	}
	for (const struct format *format = formats; format->name; format++) {
		_cleanup_(merge_deinit) struct merge merge = {
			.settings = { NULL, format->detail, format->flags & FORMAT_KEEPS_MOMENTS,
				      format->flags & FORMAT_NEEDS_MOMENTS, 4 * MIB, false, NULL }
		};
		_cleanup_(profile_destroyp) struct profile *merged = NULL;
		bool has_base = size % 3 && format->flags & FORMAT_SHOWS_DIFFERENCES;

		if (merge_add(&merge, profile, false) || merge_add(&merge, profile, has_base))
			continue;
		if (has_base && size % 3 == 2)
			merge_normalize(&merge);
		merged = merge_finish(&merge);
		if (size % 7 < 2)
			filter_try(merged, size);
		format_try(format, merged, size % 5 ? 20 + size % 97 : 0);
	}
	return 0;
}
