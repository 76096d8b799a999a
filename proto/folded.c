/* Writes a line for each distinct stack: COMM;THREAD;root;...;leaf COUNT. */
#include "proto/formats.h"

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
	profile_sample_frames(profile, sample, frames);
	line->count = 0;
	vector_push(line, label_string(profile, sample, "comm"));
	vector_push(line, label_string(profile, sample, "thread_name"));
	for (size_t i = frames->count; i--;) {
		const struct profile_frame *frame = &frames->items[i];

		vector_push(line,
			    frame->name |
				    (frame->mapping && frame->mapping->is_kernel ? IN_KERNEL : 0));
	}
}

static void line_write(const struct profile *profile, const uint32_t *line, size_t length,
		       uint64_t count, FILE *out)
{
	for (size_t i = 0; i < length; i++) {
		if (i)
			fputc(';', out);
		name_write(line[i] ? profile_string(profile, line[i] & ~IN_KERNEL) : "[unnamed]",
			   out);
		if (line[i] & IN_KERNEL)
			fputs("_[k]", out);
	}
	fprintf(out, " %lu\n", count);
}

void folded_write(const struct profile *profile, FILE *out)
{
	_cleanup_(vector_freep) struct u32_vector line = {};
	_cleanup_(vector_freep) struct profile_frames frames = {};
	_cleanup_(vector_freep) struct u64_vector counts = {};
	_cleanup_(interner_deinit) struct interner lines = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		line_make(profile, &sample, &frames, &line);
		*u64_vector_at(&counts,
			       interner_add(&lines, line.items, line.count * sizeof(uint32_t))) +=
			sample.values[0];
	}
	for (uint32_t i = 0; i < counts.count; i++)
		line_write(profile, interner_get(&lines, i),
			   interner_size(&lines, i) / sizeof(uint32_t), counts.items[i], out);
}
