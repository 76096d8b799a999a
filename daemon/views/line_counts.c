#include "daemon/views/line_counts.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "proto/profile/quantity.h"

struct place {
	uint32_t file;
	uint32_t line;
};

struct counter {
	struct line_counts *counts;
	const struct profile *profile;
	struct interner files;
	struct u64_vector files_by_function; /* each plus 1 */
	struct interner places;
	struct u32_vector indices; /* by place: where it is among its file's lines */
};

static void counter_deinit(struct counter *counter)
{
	interner_deinit(&counter->files);
	interner_deinit(&counter->places);
	vector_free(&counter->indices);
	vector_free(&counter->files_by_function);
}

static void tally_add(struct tally *tally, uint32_t sample, uint64_t value, bool is_leaf)
{
	tally->self += is_leaf ? value : 0;
	tally->total += tally->last_sample == sample + 1 ? 0 : value;
	tally->last_sample = sample + 1;
}

/* Java names a file without its folders, which are those of the class's package. */
static char *path_make(const struct profile *profile, const struct profile_function *function)
{
	const char *name = profile_string(profile, function->name);
	const char *file = profile_string(profile, function->file);
	const char *method = strrchr(name, '.');
	const char *class = method ? memrchr(name, '.', method - name) : NULL;
	char *path;

	if (!class || strchr(file, '/') ||
	    !(text_ends_with(file, ".java") || text_ends_with(file, ".kt") ||
	      text_ends_with(file, ".scala")))
		return xstrdup(file);
	path = xasprintf("%.*s/%s", (int)(class - name), name, file);
	for (char *letter = path; letter < path + (class - name); letter++)
		if (*letter == '.')
			*letter = '/';
	return path;
}

static uint32_t file_number(struct counter *counter, uint32_t function)
{
	uint64_t *number = u64_vector_at(&counter->files_by_function, function);

	if (!*number) {
		_cleanup_(freep) char *path =
			path_make(counter->profile, profile_function(counter->profile, function));

		*number = interner_add_string(&counter->files, path) + 1UL;
	}
	return *number - 1;
}

static void frame_count(struct counter *counter, const struct profile_line *line, uint32_t sample,
			uint64_t value, bool is_leaf)
{
	const struct profile *profile = counter->profile;
	const struct profile_function *function = profile_function(profile, line->function);
	struct line_counts *counts = counter->counts;
	struct place place = { .line = line->line };
	struct file_count *file;
	uint32_t number;

	place.file = file_number(counter, line->function);
	if (place.file >= counts->files.count)
		vector_push(&counts->files,
			    (struct file_count){
				    .path = xstrdup(interner_get(&counter->files, place.file)) });
	file = &counts->files.items[place.file];
	number = interner_add(&counter->places, &place, sizeof(place));
	if (number >= counter->indices.count) {
		vector_push(&counter->indices, file->lines.count);
		vector_push(&file->lines, (struct line_count){ .line = line->line,
							       .function = profile_string(
								       profile, function->name) });
	}
	tally_add(&file->tally, sample, value, is_leaf);
	tally_add(&file->lines.items[counter->indices.items[number]].tally, sample, value, is_leaf);
}

static int line_compare(const void *a, const void *b)
{
	return COMPARE(((const struct line_count *)a)->line, ((const struct line_count *)b)->line);
}

static int file_compare(const void *first, const void *second)
{
	const struct file_count *a = first, *b = second;
	int order =
		COMPARE(b->tally.self, a->tally.self) ?: COMPARE(b->tally.total, a->tally.total);

	return order ?: strcmp(a->path, b->path);
}

/*
 * The innermost frame that has a line takes the self value. A frame without a position, as under
 * some JITs, counts at its function's first line.
 */
static void sample_count(struct counter *counter, uint32_t number, uint64_t value)
{
	const struct profile *profile = counter->profile;
	struct profile_sample sample = profile_sample(profile, number);
	bool is_placed = false;

	for (size_t i = 0; i < sample.depth; i++) {
		struct profile_lines lines = profile_location_lines(profile, sample.locations[i]);

		vector_foreach(line, &lines) {
			const struct profile_function *function =
				profile_function(profile, line->function);
			struct profile_line place = { line->function,
						      line->line ?: function->start_line };

			if (!place.line || !function->file)
				continue;
			if (!is_placed && (i || line != lines.items))
				counter->counts->passed_up += value;
			frame_count(counter, &place, number, value, !is_placed);
			is_placed = true;
		}
	}
	counter->counts->sum += value;
	counter->counts->without_line += is_placed ? 0 : value;
}

void line_counts_make(struct line_counts *counts, const struct profile *profile, size_t type)
{
	_cleanup_(counter_deinit) struct counter counter = { .counts = counts, .profile = profile };

	*counts = (struct line_counts){};
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		uint64_t value = magnitude(profile_sample(profile, i).values[type]);

		if (value)
			sample_count(&counter, i, value);
	}
	vector_foreach(file, &counts->files)
		vector_sort(&file->lines, line_compare);
	vector_sort(&counts->files, file_compare);
}

void line_counts_deinit(struct line_counts *counts)
{
	vector_foreach(file, &counts->files) {
		free(file->path);
		vector_free(&file->lines);
	}
	vector_free(&counts->files);
}
