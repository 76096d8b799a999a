/*
 * Writes a line for each distinct stack: COMM;THREAD;root;...;leaf COUNT. A profile that knows no
 * processes has no COMM and THREAD, and a difference has the base's count before the other.
 */
#include "daemon/views/formats.h"
#include "proto/profile/functions.h"
#include "proto/profile/quantity.h"

struct writer {
	const struct profile *profile;
	struct function_table functions;
	struct interner words;		/* the frames' labels */
	struct u64_vector words_by_row; /* plus 1, or 0 */
	struct interner lines;		/* of words */
	struct u32_vector stack, line;
	struct buffer text;
};

static void writer_deinit(struct writer *writer)
{
	function_table_deinit(&writer->functions);
	interner_deinit(&writer->words);
	vector_free(&writer->words_by_row);
	interner_deinit(&writer->lines);
	vector_free(&writer->stack);
	vector_free(&writer->line);
	vector_free(&writer->text);
}

/* The format has no escapes, so a semicolon in a name becomes a colon. */
static uint32_t word_find(struct writer *writer, uint32_t number)
{
	const struct function_row *row = &writer->functions.rows.items[number];
	uint64_t *known = u64_vector_at(&writer->words_by_row, number);
	struct buffer *text = &writer->text;

	if (*known)
		return *known - 1;
	text->count = 0;
	function_row_label(row, text);
	if (!text->count)
		buffer_append_string(text, "[unnamed]");
	if (row->kind == FRAME_KIND_KERNEL)
		buffer_append_string(text, "_[k]");
	vector_foreach(byte, text)
		*byte = *byte == ';' ? ':' : *byte;
	*known = 1 + interner_add(&writer->words, text->items, text->count);
	return *known - 1;
}

static void owner_push(struct writer *writer, const char *name)
{
	uint32_t row = function_table_add(&writer->functions, name, FRAME_KIND_PROCESS);

	vector_push(&writer->line, word_find(writer, row));
}

static uint32_t line_find(struct writer *writer, const struct profile_sample *sample)
{
	const struct profile *profile = writer->profile;
	const char *comm = profile_label_text(profile, sample, "comm");
	const char *thread = profile_label_text(profile, sample, "thread_name");
	struct u32_vector *line = &writer->line;

	line->count = 0;
	if (*comm || *thread || profile_label(profile, sample, "tid")) {
		owner_push(writer, comm);
		owner_push(writer, thread);
	}
	function_table_stack(&writer->functions, sample, &writer->stack);
	for (size_t i = sample->depth ? writer->stack.count : 0; i--;)
		vector_push(line, word_find(writer, writer->stack.items[i]));
	if (!line->count)
		owner_push(writer, "");
	return interner_add(&writer->lines, line->items, line->count * sizeof(*line->items));
}

static void line_write(const struct writer *writer, uint32_t number, FILE *out)
{
	const uint32_t *words = interner_get(&writer->lines, number);

	for (size_t i = 0; i < interner_size(&writer->lines, number) / sizeof(*words); i++) {
		if (i)
			putc_unlocked(';', out);
		fputs_unlocked(interner_get(&writer->words, words[i]), out);
	}
}

void folded_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(writer_deinit) struct writer writer = { .profile = profile };
	_cleanup_(vector_freep) struct u64_vector counts = {}, base_counts = {};
	size_t type = view_count_type(view, profile);
	uint32_t samples = profile_find_type(profile, "samples");

	function_table_init(&writer.functions, profile, BY_FUNCTION);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[type];

		if (value)
			*u64_vector_at(value < 0 ? &base_counts : &counts,
				       line_find(&writer, &sample)) += magnitude(value);
	}
	for (uint32_t i = 0; i < interner_count(&writer.lines); i++) {
		line_write(&writer, i, out);
		if (base_counts.count || view->base_title)
			fprintf(out, " %lu", *u64_vector_at(&base_counts, i));
		fprintf(out, " %lu\n", *u64_vector_at(&counts, i));
	}
	if (!view->has_chosen_type && samples != PROFILE_NONE && samples != type)
		view_add_note(
			view,
			"the samples were taken at different rates, so the numbers are nanoseconds");
	view_add_note(view, writer.functions.variants.moves);
}
