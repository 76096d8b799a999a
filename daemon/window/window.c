#include "daemon/window/window.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/window/wait_labels.h"
#include "proto/profile/shortfall.h"

struct window *window_create(const struct window_settings *settings)
{
	struct window *window = NEW(struct window);
	struct profile *profile = profile_create_of_kind(settings->kind, settings->period);

	*window =
		(struct window){ .settings = settings, .profile = profile, .started = clock_now() };
	return window;
}

void window_close(struct window *window, uint64_t time)
{
	struct profile *profile = window->profile;

	profile->duration = time - MIN(time, window->started);
	window->closed = clock_now();
	/* If the clock has stepped meanwhile, its new time is the better one. */
	profile->time = clock_read(CLOCK_REALTIME) - (window->closed - window->started);
	vector_foreach(moment, &profile->moments)
		moment->time += profile->time - window->started;
}

struct profile *window_finish(struct window *window)
{
	struct profile *profile = window->profile;

	window->settings->counters->names_without_dwarf += window->names_without_dwarf;
	window->settings->counters->names_late += window->names_late;
	shortfall_note((struct shortfall){ .unnamed = window->names_late,
					   .without_dwarf = window->names_without_dwarf,
					   .thinned = window->was_thinned },
		       profile);
	u64_vector_rank(&window->main_votes, &window->stack);
	profile->main_mapping = window->stack.count ? window->stack.items[0] : 0;
	frame_table_deinit(&window->frames);
	free(window->interpreted);
	vector_free(&window->unnamed);
	vector_free(&window->unnamed_in_kernel);
	vector_free(&window->unnamed_in_jits);
	vector_free(&window->stack);
	vector_free(&window->main_votes);
	vector_free(&window->ticks);
	holders_deinit(&window->holders);
	vector_free(&window->allocations);
	vector_free(&window->live);
	vector_free(&window->owners);
	if (window->settings->kind == KIND_WALL)
		wait_labels_complete(profile);
	free(window);
	return profile;
}

size_t window_memory(const struct window *window)
{
	return profile_memory(window->profile) + frame_table_memory(&window->frames) +
	       window->ticks.capacity * sizeof(uint64_t) + holders_memory(&window->holders);
}
