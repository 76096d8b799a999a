#include "proto/profile/summary.h"

#include "base/text.h"
#include "proto/profile/labels.h"

/* Bytes kept free for a line's value, and for the last line, "other". */
#define SPARE 64

#define MAX_DIGITS 18

void summary_make(const struct profile *profile, size_t limit, struct buffer *out)
{
	_cleanup_(interner_deinit) struct interner names = {};
	_cleanup_(vector_freep) struct u64_vector weights = {}, rows = {};
	_cleanup_(vector_freep) struct u32_vector order = {};
	uint64_t rest = 0;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t *row = u64_vector_at(&rows, sample.label_set);

		if (!*row)
			*row = 1 + interner_add_string(&names, profile_label_text(profile, &sample,
										  SERVICE_KEY));
		*u64_vector_at(&weights, *row - 1) += MAX(sample.values[profile->default_type], 0);
	}
	if (!interner_count(&names))
		return;
	u64_vector_rank(&weights, &order);
	vector_foreach(row, &order) {
		const char *name = interner_get(&names, *row);
		uint64_t weight = *u64_vector_at(&weights, *row);

		if (!*name || text_equal(name, OTHER_SERVICE) ||
		    out->count + strlen(name) + SPARE > limit)
			rest += weight;
		else
			buffer_printf(out, "%lu %s\n", weight, name);
	}
	if (rest)
		buffer_printf(out, "%lu " OTHER_SERVICE "\n", rest);
}

bool summary_next(struct cursor *text, uint64_t *value, struct buffer *service)
{
	const uint8_t *end =
		cursor_left(text) ? memchr(text->position, '\n', cursor_left(text)) : NULL;
	size_t digits = 0;
	uint8_t byte;

	if (!cursor_left(text))
		return false;
	for (*value = 0; (byte = cursor_u8(text)) >= '0' && byte <= '9' && digits < MAX_DIGITS;
	     digits++)
		*value = 10 * *value + (byte - '0');
	if (!end || !digits || byte != ' ') {
		cursor_fail(text);
		return false;
	}
	service->count = 0;
	buffer_append(service, text->position, end - text->position);
	text->position = end + 1;
	return true;
}
