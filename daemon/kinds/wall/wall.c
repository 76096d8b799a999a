/* Wall time. A thread that is in the middle of a wait when a window closes is read from outside. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/kinds/kind.h"
#include "daemon/kinds/wall/peek.h"

/* A wait that has lasted less than this part of a window is left to the next. */
#define SHORTEST_SLEEP_DIVISOR 100

#define MAX_PEEKS 32

struct wall {
	struct waits waits;
	struct peeks peeks;
	struct timeline *timeline;
};

static void *wall_create(const struct kind_context *context)
{
	struct wall *wall = NEW(struct wall);

	wall->waits = (struct waits){ .maps = context->maps,
				      .definitions = &context->host->runtimes.definitions,
				      .memory_limit = context->budget->sleepers,
				      .stop = NEVER };
	wall->peeks = (struct peeks){ .host = context->host,
				      .waits = &wall->waits,
				      .piece_taker = context->piece_taker,
				      .limit = MAX_PEEKS,
				      .seed = hash_jitter(UINT64_MAX) };
	wall->timeline = &context->host->timeline;
	return wall;
}

static void wall_destroy(void *state)
{
	struct wall *wall = state;

	peeks_deinit(&wall->peeks);
	waits_deinit(&wall->waits);
	free(wall);
}

static int wall_start(void *state, struct window *first)
{
	struct wall *wall = state;

	wall->waits.start = first->started = clock_now();
	return waits_start(&wall->waits, wall->timeline);
}

static bool wall_accept(void *state, struct sample *sample)
{
	return waits_take(&((struct wall *)state)->waits, sample);
}

static bool wall_read_memory(void *state, struct pending_sample *pending)
{
	return peek_advance(&((struct wall *)state)->peeks, pending);
}

static bool wall_weigh(void *state, struct pending_sample *pending)
{
	struct sample *sample = pending->sample;
	struct wall *wall = state;

	if (!sample->is_sleeper)
		return true;
	if (!peek_has_confirmed(pending))
		waits_confirm(&wall->waits, sample);
	if (peek_is_complete(pending))
		waits_keep(&wall->waits, sample);
	return sample->asleep || sample->queued;
}

static void wall_release(void *state, struct pending_sample *pending)
{
	peek_release(&((struct wall *)state)->peeks, pending);
}

static void wall_close(void *state, struct window *window, uint64_t time, bool is_last)
{
	uint64_t shortest =
		MAX(window->settings->period, (time - window->started) / SHORTEST_SLEEP_DIVISOR);
	struct wall *wall = state;

	if (is_last)
		wall->waits.stop = time;
	waits_list_sleepers(&wall->waits, is_last ? 0 : shortest, wall->timeline);
}

static struct profile *wall_finish(void *state, struct window *window)
{
	(void)state;
	waits_even_out(window);
	return window_finish(window);
}

const struct kind_ops wall_ops = {
	.create = wall_create,
	.destroy = wall_destroy,
	.start = wall_start,
	.accept = wall_accept,
	.sample_hooks = { .read_memory = wall_read_memory,
			  .weigh = wall_weigh,
			  .release = wall_release },
	.close = wall_close,
	.finish = wall_finish,
	.overflow_advice =
		"there are too many threads, so some have no idle time; raise --memory-limit",
};
