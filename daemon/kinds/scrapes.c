#include "daemon/kinds/scrapes.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/lock.h"

int scrapes_ask(struct scrapes *scrapes, uint64_t duration, int done_fd)
{
	LOCK_SCOPE(&scrapes->lock);
	if (scrapes->is_off)
		return -ENOENT;
	for (int i = 0; i < MAX_EXTRA_WINDOWS; i++) {
		if (scrapes->slots[i].state == SCRAPE_FREE) {
			scrapes->slots[i] =
				(struct scrape){ SCRAPE_ASKED, duration, .done_fd = done_fd };
			return i;
		}
	}
	return -EBUSY;
}

struct profile *scrapes_collect(struct scrapes *scrapes, int slot)
{
	struct scrape *scrape = &scrapes->slots[slot];

	LOCK_SCOPE(&scrapes->lock);
	scrape->done_fd = -1;
	if (scrape->state == SCRAPE_ASKED || scrape->state == SCRAPE_DONE)
		scrape->state = SCRAPE_FREE;
	return TAKE_PTR(scrape->profile);
}

static void scrape_deliver(struct scrape *scrape, struct profile *profile)
{
	if (!profile)
		return;
	if (scrape->done_fd < 0) {
		profile_destroy(profile);
		scrape->state = SCRAPE_FREE;
		return;
	}
	scrape->profile = profile;
	scrape->state = SCRAPE_DONE;
	eventfd_write(scrape->done_fd, 1);
}

uint64_t scrapes_periodic(struct scrapes *scrapes, struct profiler *profiler)
{
	uint64_t now = clock_now(), again_at = NEVER;

	LOCK_SCOPE(&scrapes->lock);
	scrapes->is_off = !profiler;
	for (size_t i = 0; profiler && i < MAX_EXTRA_WINDOWS; i++) {
		struct scrape *scrape = &scrapes->slots[i];

		if (scrape->state == SCRAPE_ASKED) {
			profiler_open_extra(profiler, i);
			scrape->end = clock_now() + scrape->duration;
			scrape->state = SCRAPE_SAMPLING;
		}
		if (scrape->state == SCRAPE_SAMPLING &&
		    (now >= scrape->end || scrape->done_fd < 0)) {
			profiler_close_extra(profiler, i);
			scrape->state = SCRAPE_NAMING;
		}
		if (scrape->state == SCRAPE_SAMPLING)
			again_at = MIN(again_at, scrape->end);
		if (scrape->state == SCRAPE_NAMING)
			scrape_deliver(scrape, profiler_take_extra(profiler, i));
	}
	return again_at;
}

void scrapes_settle(struct scrapes *scrapes, struct profiler *profiler)
{
	LOCK_SCOPE(&scrapes->lock);
	for (size_t i = 0; i < MAX_EXTRA_WINDOWS; i++)
		scrape_deliver(&scrapes->slots[i], profiler_take_extra(profiler, i));
}
