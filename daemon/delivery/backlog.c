#include "daemon/delivery/backlog.h"

static struct pending_window pending_window_make(const struct stored_window *window)
{
	return (struct pending_window){ .sequence = window->sequence,
					.ended = window->ended,
					.middle = window->middle,
					.is_fresh = !window->is_inherited };
}

static void pending_window_deinit(struct pending_window *window)
{
	vector_free(&window->done);
	vector_free(&window->refused);
}

void backlog_deinit(struct backlog *backlog)
{
	vector_foreach(window, &backlog->windows)
		pending_window_deinit(window);
	vector_free(&backlog->windows);
}

struct pending_window *backlog_find(const struct backlog *backlog, uint64_t sequence)
{
	size_t count = vector_upper_bound(&backlog->windows, sequence, sequence);

	return count && backlog->windows.items[count - 1].sequence == sequence ?
		       &backlog->windows.items[count - 1] :
		       NULL;
}

static int pending_window_compare(const void *a, const void *b)
{
	return COMPARE(((const struct pending_window *)a)->sequence,
		       ((const struct pending_window *)b)->sequence);
}

/* Adds the windows that earlier runs left pending. */
static void position_adopt(struct backlog *backlog, struct position *position)
{
	_cleanup_(vector_freep) struct stored_windows stored = {};
	uint64_t missing = ranges_overlap(&position->pending, (struct range){ 0, position->next });
	struct backlog known = *backlog;

	store_list(backlog->store, 0, &stored);
	vector_foreach(window, &stored) {
		bool is_listed = window->sequence < position->next &&
				 ranges_overlap(&position->pending, range_of_one(window->sequence));

		if (!window->is_inherited)
			continue;
		missing -= is_listed && missing;
		known.windows.items = backlog->windows.items;
		if ((is_listed || window->sequence >= position->next) &&
		    !backlog_find(&known, window->sequence))
			vector_push(&backlog->windows, pending_window_make(window));
		backlog->next = MAX(backlog->next, window->sequence + 1);
	}
	vector_sort(&backlog->windows, pending_window_compare);
	vector_foreach(progress, &position->begun) {
		struct pending_window *window = backlog_find(backlog, progress->sequence);

		vector_foreach(range, &progress->done)
			if (window)
				ranges_add(&window->done, *range);
	}
	backlog->results[WINDOW_EVICTED] += missing;
	backlog->is_new = !position->next && !backlog->next;
	backlog->next = MAX(backlog->next, position->next) ?: 1;
	backlog->has_changed = true;
}

static void windows_add(struct backlog *backlog)
{
	_cleanup_(vector_freep) struct stored_windows stored = {};

	store_list(backlog->store, backlog->next, &stored);
	vector_foreach(window, &stored) {
		struct pending_window *older;

		/* position_adopt() adds these, once their position has been taken. */
		if (window->is_inherited)
			continue;
		/* A gap is windows that left memory between two refreshes. */
		if (backlog->has_seen_own && !backlog->is_new)
			backlog->results[WINDOW_EVICTED] += window->sequence - backlog->next;
		backlog->has_seen_own = true;
		older = backlog_find(backlog, backlog->newest[window->kind]);
		if (older)
			older->is_fresh = false;
		backlog->newest[window->kind] = window->sequence;
		vector_push(&backlog->windows, pending_window_make(window));
		backlog->next = window->sequence + 1;
		backlog->has_changed = true;
	}
}

static void expiry_note(struct backlog *backlog, const struct pending_window *window)
{
	struct range *expired = &backlog->expired;

	expired->first = expired->end ? MIN(expired->first, window->middle) : window->middle;
	expired->end = MAX(expired->end, window->middle + 1);
}

void backlog_refresh(struct backlog *backlog, uint64_t max_age, uint64_t boot_now)
{
	_cleanup_(position_deinit) struct position position = {};
	int64_t too_old = (int64_t)boot_now - (int64_t)max_age;
	uint64_t first;
	size_t kept = 0;

	if (store_take_position(backlog->store, &position))
		position_adopt(backlog, &position);
	windows_add(backlog);
	first = store_first(backlog->store);
	vector_foreach(window, &backlog->windows) {
		if (window->is_active || (window->ended >= too_old && window->sequence >= first)) {
			backlog->windows.items[kept++] = *window;
			continue;
		}
		backlog->results[window->ended < too_old ? WINDOW_EXPIRED : WINDOW_EVICTED] +=
			!backlog->is_new;
		if (window->ended < too_old && !backlog->is_new)
			expiry_note(backlog, window);
		backlog->has_changed = true;
		pending_window_deinit(window);
	}
	backlog->windows.count = kept;
	backlog->is_new = false;
}

void backlog_settle(struct backlog *backlog, struct pending_window *window,
		    enum window_result result)
{
	size_t index = window - backlog->windows.items;

	backlog->results[result]++;
	backlog->has_changed = true;
	pending_window_deinit(window);
	vector_remove(&backlog->windows, index, 1);
}

void backlog_save(struct backlog *backlog)
{
	struct position position = { .next = backlog->next };

	if (!backlog->has_changed)
		return;
	vector_foreach(window, &backlog->windows) {
		ranges_add(&position.pending, range_of_one(window->sequence));
		if (window->done.count)
			vector_push(&position.begun,
				    (struct progress){ window->sequence, window->done });
	}
	store_protect(backlog->store,
		      position.pending.count ? position.pending.items[0].first : backlog->next);
	store_save_position(backlog->store, &position);
	backlog->has_changed = false;
	vector_free(&position.pending);
	vector_free(&position.begun);
}
