#include "daemon/commands/push_inputs.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/config/times.h"
#include "proto/formats/read.h"
#include "proto/profile/quantity.h"

#define TOO_LARGE "it takes too much memory; raise --memory-limit"

void push_inputs_deinit(struct push_inputs *inputs)
{
	vector_foreach(input, inputs)
		vector_free(&input->bytes);
	vector_free(inputs);
	closep(&inputs->folder);
}

/* A backend would file any other profile under a wrong name, or drop its samples and say 200. */
static const char *profile_check(const struct profile *profile)
{
	if (!profile->period_type.name)
		return "it does not say what its samples measure; give pprof with a period type";
	if (kind_by_type(profile_string(profile, profile->types[profile->default_type].name)) ==
	    KIND_COUNT)
		return "it is no profile of CPU time, wall time, a heap or memory; leave it out";
	return profile_is_difference(profile) ? "it is a difference; push its two sides" : NULL;
}

/* Returns NULL, or the cause and the fix, to be freed. */
static char *file_load(struct push_input *input, size_t limit, struct profile **ret)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	_cleanup_(vector_freep) struct buffer bytes = {};
	bool is_standard = text_equal(input->path, "-");
	bool is_pipe = is_standard || !io_is_regular_file(input->path);
	struct buffer *content = is_pipe ? &input->bytes : &bytes;
	char *why = NULL;
	int err = 0;

	if (!content->count)
		err = is_standard ? io_read_rest(STDIN_FILENO, limit / 2, content) :
				    io_read_file(input->path, limit / 2, content);
	if (err)
		return err == -EFBIG ?
			       xstrdup(TOO_LARGE) :
			       xasprintf(
				       "%s; %s", error_text(err),
				       err == -EISDIR ?
					       "give the files in it, or --state-dir for a history" :
					       "check its path and who may read it");
	if (profile_read(content, limit, &profile, &why))
		return why;
	if (profile_check(profile))
		return xstrdup(profile_check(profile));
	profile->time = profile->time ?: input->window.time;
	*ret = TAKE_PTR(profile);
	return NULL;
}

static int file_refuse(const struct push_input *input, const char *why)
{
	return fail(EXIT_FAILED, "cannot push %s: %s",
		    text_equal(input->path, "-") ? "standard input" : input->path, why);
}

static int files_list(struct push_inputs *inputs, const struct string_vector *paths, size_t limit)
{
	size_t kept = 0;

	vector_foreach(path, paths) {
		_cleanup_(profile_destroyp) struct profile *profile = NULL;
		_cleanup_(freep) char *why = NULL;
		struct push_input *input;
		struct stat status;

		vector_push(inputs, (struct push_input){ .path = *path });
		input = vector_last(inputs);
		/* For a file without a time. Backends keep one profile for each millisecond. */
		input->window.time = (stat(*path, &status) ? clock_read(CLOCK_REALTIME) :
							     status.st_mtime * SECOND) +
				     inputs->count * MILLISECOND;
		why = file_load(input, limit, &profile);
		kept += input->bytes.count;
		if (!profile || kept > limit / 2)
			return file_refuse(input, why ?: TOO_LARGE);
		input->window.time = profile->time;
		input->window.duration = profile->duration;
	}
	return 0;
}

static int range_refuse(const struct window_files *all)
{
	struct time_range extent = history_extent(all);

	if (!all->count)
		return fail(EXIT_FAILED,
			    "the history has no window to push; check --state-dir and --profile");
	return fail(EXIT_FAILED, "the history has nothing in that range; it covers %s",
		    dates_format(extent.since, extent.until).text);
}

/*
 * Windows after @horizon go first, from the oldest, which is nearest to the backend's age limit.
 * Those before it follow from the newest, so refusals begin only at the backend's true limit.
 */
static void windows_add(struct push_inputs *inputs, const struct window_files *chosen,
			uint64_t horizon)
{
	vector_foreach(file, chosen)
		if (file->time >= horizon)
			vector_push(inputs, (struct push_input){ .window = *file });
	for (size_t i = chosen->count; i--;)
		if (chosen->items[i].time < horizon)
			vector_push(inputs, (struct push_input){ .window = chosen->items[i] });
}

static int windows_list(struct push_inputs *inputs, const struct options *options)
{
	_cleanup_(vector_freep) struct window_files listed = {}, all = {}, chosen = {};
	_cleanup_(freep) char *why = NULL;
	uint64_t now = clock_read(CLOCK_REALTIME);
	struct time_range range = time_range_parse(options->since, options->until, now);

	if (range.since >= range.until)
		return fail(EXIT_USAGE, "--until is not after --since; swap them");
	inputs->folder = history_open(options->state_dir);
	if (inputs->folder < 0) {
		why = history_explain(options->state_dir, take_fd(&inputs->folder));
		return fail(EXIT_FAILED, "%s", why);
	}
	folder_list(inputs->folder, &listed);
	vector_foreach(file, &listed)
		if (options_take_kind(options, file->kind))
			vector_push(&all, *file);
	history_choose(&all, range, &chosen);
	windows_add(inputs, &chosen, now - MIN(now, options->push_max_age));
	return inputs->count ? 0 : range_refuse(&all);
}

int push_inputs_list(struct push_inputs *inputs, const struct options *options, size_t limit)
{
	const struct string_vector *paths = &options->query.main.files;

	return paths->count ? files_list(inputs, paths, limit) : windows_list(inputs, options);
}

int push_inputs_read(void *context, uint64_t index, size_t limit, struct profile **ret)
{
	struct push_inputs *inputs = context;
	struct push_input *input = &inputs->items[index];
	_cleanup_(freep) char *why = NULL;
	int err;

	if (input->path) {
		why = file_load(input, limit, ret);
		return why && file_refuse(input, why) ? -EBADMSG : 0;
	}
	err = history_read(inputs->folder, &input->window, limit, ret);
	if (err)
		log_line("cannot push the window %s: %s", window_file_name(&input->window).text,
			 err == -EFBIG	 ? TOO_LARGE :
			 err == -ENOENT	 ? "it has left history" :
			 err == -EBADMSG ? "it is damaged" :
					   error_text(err));
	return err ? -EBADMSG : 0;
}
