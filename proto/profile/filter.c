#include "proto/profile/filter.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/pattern.h"
#include "base/text.h"
#include "proto/profile/rewrite.h"

/* A string's marks have a bit for each pattern. A location's have these too. */
#define MARK_TESTED (1 << FILTER_PATTERN_COUNT)
#define MARK_HIDDEN (MARK_TESTED << 1)
#define MARK_KERNEL (MARK_TESTED << 2)
#define MARK_GAP (MARK_TESTED << 3)

struct pass {
	const struct filter *filter;
	uint8_t *strings, *locations; /* marks */
	uint32_t kernel; /* the location of a stack that had only the kernel's frames */
};

const char *filter_set_pattern(struct filter *filter, enum filter_pattern which, const char *text)
{
	if (filter->patterns[which])
		return "it is given twice; join the two with |";
	filter->texts[which] = text;
	return *text ? pattern_compile(text, &filter->patterns[which]) : "it must not be empty";
}

const char *filter_add_language(struct filter *filter, const char *name)
{
	for (enum frame_kind kind = 0; kind < FRAME_KIND_GAP; kind++) {
		if (strcasecmp(name, frame_kind_name(kind)) != 0)
			continue;
		filter->languages |= 1U << kind;
		if (kind == FRAME_KIND_NATIVE)
			filter->languages |= 1U << FRAME_KIND_GO | 1U << FRAME_KIND_RUST;
		return NULL;
	}
	return "give native, kernel, go, rust, python, ruby, java, javascript, php, dotnet, perl, erlang, lua or jit";
}

void filter_deinit(struct filter *filter)
{
	for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
		pattern_destroy(filter->patterns[i]);
}

bool filter_is_empty(const struct filter *filter)
{
	for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
		if (filter->patterns[i])
			return false;
	return !filter->languages && !filter->drops_kernel;
}

void filter_describe(const struct filter *filter, struct buffer *out)
{
	static const char *const names[] = { "focus", "ignore", "hide", "show" };

	for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
		if (filter->patterns[i])
			buffer_printf(out, ", %s %s", names[i], filter->texts[i]);
	for (enum frame_kind kind = 0; kind < FRAME_KIND_GAP; kind++)
		if (filter->languages >> kind & 1)
			buffer_printf(out, ", %s", frame_kind_name(kind));
	if (filter->drops_kernel)
		buffer_append_string(out, ", no kernel");
}

static uint8_t string_test(struct pass *pass, const struct profile *profile, uint32_t string)
{
	uint8_t *marks = &pass->strings[string];

	for (size_t i = 0; !(*marks & MARK_TESTED) && i < FILTER_PATTERN_COUNT; i++) {
		const regex_t *pattern = pass->filter->patterns[i];

		if (pattern && regexec(pattern, profile_string(profile, string), 0, NULL, 0) == 0)
			*marks |= 1 << i;
	}
	return *marks |= MARK_TESTED;
}

static bool is_hidden(const struct filter *filter, uint8_t marks, enum frame_kind kind)
{
	return marks & 1 << FILTER_HIDE ||
	       (filter->patterns[FILTER_SHOW] && !(marks & 1 << FILTER_SHOW)) ||
	       (filter->languages && kind != FRAME_KIND_GAP && !(filter->languages >> kind & 1));
}

static uint8_t location_filter(struct pass *pass, struct profile *profile, uint32_t location)
{
	const struct profile_mapping *mapping = profile_location_mapping(profile, location);
	struct profile_lines lines = profile_location_lines(profile, location);
	_cleanup_(vector_freep) VECTOR(struct profile_line) kept = {};
	uint8_t of_module = mapping ? string_test(pass, profile, mapping->path) : 0, all = 0;

	vector_foreach(line, &lines) {
		const struct profile_function *function = profile_function(profile, line->function);
		enum frame_kind kind = frame_kind_find(profile, function, mapping);
		uint8_t marks = of_module | string_test(pass, profile, function->name) |
				string_test(pass, profile, function->file);

		all |= marks | (kind == FRAME_KIND_KERNEL ? MARK_KERNEL : 0) |
		       (kind == FRAME_KIND_GAP ? MARK_GAP : 0);
		if (!is_hidden(pass->filter, marks, kind))
			vector_push(&kept, *line);
	}
	if (kept.count && kept.count < lines.count)
		profile->locations.items[location].lines =
			profile_add_lines(profile, kept.items, kept.count);
	return all | (kept.count ? 0 : MARK_HIDDEN);
}

static void sample_filter(struct profile *profile, const struct profile_sample *sample,
			  struct sample_change *change, void *context)
{
	const struct pass *pass = context;
	const struct filter *filter = pass->filter;
	bool has_code = false;
	uint8_t all = 0;

	(void)profile;
	change->stack.count = 0;
	for (size_t i = 0; i < sample->depth; i++) {
		uint8_t marks = pass->locations[sample->locations[i]];

		all |= marks;
		if (marks & MARK_HIDDEN)
			continue;
		/* A language keeps the marks of gaps, but only beside frames of its own. */
		has_code |= !filter->languages || !(marks & MARK_GAP);
		if (!filter->drops_kernel || !(marks & MARK_KERNEL))
			vector_push(&change->stack, sample->locations[i]);
	}
	if (has_code && !change->stack.count)
		vector_push(&change->stack, pass->kernel);
	change->is_dropped = all & 1 << FILTER_IGNORE ||
			     (filter->patterns[FILTER_FOCUS] && !(all & 1 << FILTER_FOCUS)) ||
			     (!has_code && (sample->depth || filter->languages ||
					    filter->patterns[FILTER_SHOW]));
}

static uint32_t marker_add(struct profile *profile, const char *name)
{
	return profile_add_location(profile, (struct profile_location){
						     .mapping = PROFILE_NONE,
						     .lines = profile_add_name(profile, name),
					     });
}

void filter_apply(const struct filter *filter, struct profile *profile)
{
	struct pass pass = { .filter = filter };

	if (filter_is_empty(filter))
		return;
	pass.strings = xcalloc(interner_count(&profile->strings), 1);
	pass.locations = xcalloc(profile->locations.count, 1);
	for (uint32_t i = 0; i < profile->locations.count; i++)
		pass.locations[i] = location_filter(&pass, profile, i);
	if (filter->drops_kernel)
		pass.kernel = marker_add(profile, "[kernel]");
	profile_rewrite(profile, sample_filter, &pass);
	free(pass.strings);
	free(pass.locations);
}

struct label_frames {
	const struct string_vector *keys;
	struct interner names;
	struct u32_vector locations; /* by name */
};

static void label_frames_add(struct profile *profile, const struct profile_sample *sample,
			     struct sample_change *change, void *context)
{
	_cleanup_(vector_freep) struct buffer name = {};
	struct label_frames *frames = context;

	for (size_t i = frames->keys->count; i--;) {
		uint32_t number;

		name.count = 0;
		buffer_printf(&name, "%s=", frames->keys->items[i]);
		profile_label_format(profile, sample, frames->keys->items[i], &name);
		number = interner_add_string(&frames->names, buffer_string(&name));
		if (number == frames->locations.count)
			vector_push(&frames->locations, marker_add(profile, buffer_string(&name)));
		vector_push(&change->stack, frames->locations.items[number]);
	}
}

void profile_add_label_frames(struct profile *profile, const struct string_vector *keys)
{
	struct label_frames frames = { .keys = keys };

	if (keys->count)
		profile_rewrite(profile, label_frames_add, &frames);
	interner_deinit(&frames.names);
	vector_free(&frames.locations);
}
