#include "daemon/health/monitor.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"

/* Far more than the readers of a window's files are given. */
#define LONGEST_NAMING (3 * MINUTE)

void monitor_publish(struct monitor *monitor, const struct loop_status *loop)
{
	LOCK_SCOPE(&monitor->lock);
	monitor->loop = *loop;
	loop_watch_note_turn(&monitor->watch, clock_now());
}

uint64_t monitor_helper_memory(struct monitor *monitor)
{
	LOCK_SCOPE(&monitor->lock);
	return monitor->loop.helper_memory_limit;
}

struct phrase status_describe_sampling(const struct loop_status *loop)
{
	_cleanup_(vector_freep) struct buffer list = {};
	struct phrase phrase;

	for (enum kind kind = 0; loop->kinds != KIND_BIT(KIND_CPU) && kind < KIND_COUNT; kind++)
		if (loop->kinds & KIND_BIT(kind))
			buffer_printf(&list, "%s%s", list.count ? ", " : " (", kinds[kind].name);
	if (loop->kinds & (KIND_BIT(KIND_CPU) | KIND_BIT(KIND_WALL)))
		snprintf(phrase.text, sizeof(phrase.text), "at %lu Hz%s%s", loop->frequency,
			 buffer_string(&list), list.count ? ")" : "");
	else
		snprintf(phrase.text, sizeof(phrase.text), "at allocations%s)",
			 buffer_string(&list));
	return phrase;
}

static enum loop_state loop_judge(struct monitor *monitor, uint64_t now)
{
	return loop_watch_judge(&monitor->watch, loop_watch_sample(&monitor->watch, now));
}

/* Times are set against the start of a turn, so that a slow turn is not taken for a silence. */
char *status_sampling_trouble(const struct loop_status *loop, enum loop_state state, uint64_t now)
{
	if (state == LOOP_STUCK)
		return xstrdup("the event loop is stuck");
	if (loop->sampler.error)
		return xasprintf("a CPU's timer cannot be opened: %s",
				 error_text(loop->sampler.error));
	if (loop->turn_began_at > loop->sampler.ticked_at + LONGEST_SILENCE)
		return xstrdup("no CPU's timer fires");
	if (loop->losing_since && loop->lost_at > loop->losing_since + LONGEST_SILENCE &&
	    now < loop->lost_at + LONGEST_SILENCE)
		return xstrdup("every sample is lost");
	if (loop->turn_began_at > loop->window_at + 2 * loop->interval + LONGEST_NAMING)
		return xstrdup("no window gets finished");
	return NULL;
}

char *monitor_sampling_trouble(struct monitor *monitor, uint64_t now)
{
	LOCK_SCOPE(&monitor->lock);
	return status_sampling_trouble(&monitor->loop, loop_judge(monitor, now), now);
}

void monitor_read(struct monitor *monitor, bool with_cost, uint64_t now, struct overview *ret)
{
	_cleanup_(freep) char *trouble = NULL;
	enum loop_state state;

	*ret = (struct overview){ .store = store_report(monitor->store),
				  .push = pusher_report(monitor->pusher),
				  .cost = with_cost ? own_cost_measure() : (struct own_cost){},
				  .state_dir = monitor->state_dir };
	LOCK_SCOPE(&monitor->lock);
	ret->loop = monitor->loop;
	/* A helper that ends while /proc is read is missed once, and a counter must not go back. */
	ret->cost.helper_cpu = monitor->helper_cpu = MAX(monitor->helper_cpu, ret->cost.helper_cpu);

	state = loop_judge(monitor, now);
	if (state == LOOP_STARVED)
		ret->loop.quality.causes |= 1U << CAUSE_STARVED;
	trouble = status_sampling_trouble(&ret->loop, state, now);
	if (!trouble && ret->store.error && !*ret->loop.url)
		trouble = xasprintf("there is no URL, and history cannot be written: %s",
				    error_text(ret->store.error));
	snprintf(ret->trouble, sizeof(ret->trouble), "%s", trouble ?: "");
}
