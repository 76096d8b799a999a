/*
 * Writes a line for each distinct stack: COMM;THREAD;root;...;leaf COUNT. A profile that knows no
 * processes has no COMM and THREAD, and a difference has the base's count before the other.
 */
#include "proto/formats.h"
#include "proto/quantity.h"

#define IN_KERNEL (1U << 31)

/* The format has no escapes. */
static void name_write(const char *name, FILE *out)
{
	for (; *name; name++)
		putc_unlocked(*name == ';' ? ':' : *name, out);
}

static uint32_t label_string(const struct profile *profile, const struct profile_sample *sample,
			     const char *key)
{
	const struct profile_label *label = profile_label(profile, sample, key);

	return label ? label->text : 0;
}

static void line_make(const struct profile *profile, const struct profile_sample *sample,
		      struct profile_frames *frames, struct u32_vector *line)
{
	uint32_t comm = label_string(profile, sample, "comm");
	uint32_t thread = label_string(profile, sample, "thread_name");

	profile_sample_frames(profile, sample, frames);
	line->count = 0;
	if (comm || thread || profile_label(profile, sample, "tid")) {
		vector_push(line, comm);
		vector_push(line, thread);
	}
	for (size_t i = frames->count; i--;) {
		const struct profile_frame *frame = &frames->items[i];

		vector_push(line,
			    frame->name |
				    (frame->mapping && frame->mapping->is_kernel ? IN_KERNEL : 0));
	}
	if (!line->count)
		vector_push(line, 0);
}

static void stack_write(const struct profile *profile, const uint32_t *line, size_t length,
			FILE *out)
{
	for (size_t i = 0; i < length; i++) {
		if (i)
			putc_unlocked(';', out);
		name_write(line[i] ? profile_string(profile, line[i] & ~IN_KERNEL) : "[unnamed]",
			   out);
		if (line[i] & IN_KERNEL)
			fputs("_[k]", out);
	}
}

void folded_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(vector_freep) struct u32_vector line = {};
	_cleanup_(vector_freep) struct profile_frames frames = {};
	_cleanup_(vector_freep) struct u64_vector counts = {}, base_counts = {};
	_cleanup_(interner_deinit) struct interner lines = {};
	size_t type = view_count_type(view, profile);

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[type];

		if (!value)
			continue;
		line_make(profile, &sample, &frames, &line);
		*u64_vector_at(value < 0 ? &base_counts : &counts,
			       interner_add(&lines, line.items, line.count * sizeof(uint32_t))) +=
			magnitude(value);
	}
	for (uint32_t i = 0; i < interner_count(&lines); i++) {
		stack_write(profile, interner_get(&lines, i),
			    interner_size(&lines, i) / sizeof(uint32_t), out);
		if (base_counts.count || view->base_title)
			fprintf(out, " %lu", *u64_vector_at(&base_counts, i));
		fprintf(out, " %lu\n", *u64_vector_at(&counts, i));
	}
}
