#include "daemon/kinds/wall/waits.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/kinds/wall/sleepers.h"

/* A credit is kept this long, which is far longer than any sample stays in the timeline. */
#define CREDIT_LIFE MINUTE

struct credit {
	uint64_t tid;
	uint64_t until;
	struct sample *kept; /* or NULL */
	uint64_t rotations;  /* of definitions, when it was kept; the next may drop its functions */
};

static void kept_drop(struct waits *waits, struct credit *credit)
{
	waits->memory -= credit->kept ? sample_memory(credit->kept) : 0;
	sample_destroy(TAKE_PTR(credit->kept));
}

static bool credit_expire(void *object, void *context)
{
	struct credit *credit = object;
	struct waits *waits = context;

	if (credit->until + CREDIT_LIFE >= waits->listed_at)
		return false;
	kept_drop(waits, credit);
	free(credit);
	return true;
}

void waits_deinit(struct waits *waits)
{
	waits->listed_at = NEVER;
	hashmap_sweep(&waits->credits, credit_expire, waits);
	hashmap_deinit(&waits->credits);
}

int waits_start(struct waits *waits, struct timeline *timeline)
{
	int err = sleepers_list(waits->maps, 0, timeline);

	waits->credits = HASHMAP_INIT(uint64_t);
	waits->warmed_up_at = waits->listed_at = clock_now();
	return err;
}

/*
 * A wait that goes on is in every list of sleepers, so a credit that the last list did not renew
 * has expired.
 */
void waits_list_sleepers(struct waits *waits, uint64_t shortest, struct timeline *timeline)
{
	hashmap_sweep(&waits->credits, credit_expire, waits);
	waits->listed_at = clock_now();
	sleepers_list(waits->maps, shortest, timeline);
}

static int64_t share_of(const struct sample_record *record, uint64_t start, uint64_t end)
{
	return start < end ? (int64_t)((unsigned __int128)record->weight * (end - start) /
				       record->wait.length) :
			     0;
}

static void wait_weigh(const struct waits *waits, struct sample *sample)
{
	const struct sample_record *record = &sample->record;
	const struct credit *credit = hashmap_get(&waits->credits, &(uint64_t){ record->tid });
	uint64_t time = record->header.time, woken = time - MIN(time, record->wait.queued);
	uint64_t start = MAX(time - MIN(time, record->wait.length), waits->start);
	uint64_t end = MIN(time, waits->stop);

	start = MAX(start, credit ? credit->until : 0);
	sample->asleep = share_of(record, start, MIN(woken, end));
	sample->queued = share_of(record, MAX(woken, start), end);
	sample->throttled =
		share_of(record, MAX(woken, start), MIN(woken + record->wait.throttled, end));
}

static void kept_reuse(struct waits *waits, struct sample *sample)
{
	struct credit *credit = hashmap_get(&waits->credits, &(uint64_t){ sample->record.tid });

	if (!credit || !credit->kept)
		return;
	if (credit->kept->task == sample->task && credit->kept->since == sample->since &&
	    (!credit->kept->interpreted.count ||
	     credit->rotations == waits->definitions->rotations) &&
	    sample->record.stop == STOP_NEED_TABLE)
		sample_take_over(sample, credit->kept);
	else
		kept_drop(waits, credit);
}

void waits_keep(struct waits *waits, const struct sample *sample)
{
	struct credit *credit = hashmap_get(&waits->credits, &(uint64_t){ sample->record.tid });

	if (!credit || sample->record.stop != STOP_WHOLE || waits->memory >= waits->memory_limit)
		return;
	kept_drop(waits, credit);
	credit->kept = NEW(struct sample);
	credit->kept->task = sample->task;
	credit->kept->since = sample->since;
	credit->rotations = waits->definitions->rotations;
	sample_take_over(credit->kept, sample);
	waits->memory += sample_memory(credit->kept);
}

bool waits_take(struct waits *waits, struct sample *sample)
{
	const struct sample_record *record = &sample->record;
	uint32_t last_pid = waits->warm_up_pid;

	if (sample->is_sleeper && record->header.time <= waits->warmed_up_at) {
		waits->warm_up_pid = record->pid;
		return record->pid != last_pid && record->stop == STOP_NEED_TABLE;
	}
	if (sample->is_sleeper) {
		kept_reuse(waits, sample);
		return record->wait.length;
	}
	if (!record->wait.length)
		return record->header.time <= waits->stop;
	wait_weigh(waits, sample);
	return sample->asleep || sample->queued;
}

bool waits_confirm(struct waits *waits, struct sample *sample)
{
	const struct sample_record *record = &sample->record;
	struct credit *credit;

	if (!sleeper_is_still(waits->maps, sample))
		return false;
	if (record->header.time <= waits->warmed_up_at || sample->asleep || sample->queued)
		return true;
	wait_weigh(waits, sample);
	credit = hashmap_get(&waits->credits, &(uint64_t){ record->tid });
	if (!credit) {
		credit = NEW(struct credit);
		credit->tid = record->tid;
		hashmap_put(&waits->credits, credit);
	}
	credit->until = MAX(credit->until, record->header.time);
	return true;
}

/* Returns the time of one tick, by the number of the sample. Free it. */
static int64_t *tick_times_find(const struct window *window)
{
	const struct profile *profile = window->profile;
	_cleanup_(interner_deinit) struct interner tids = {};
	_cleanup_(vector_freep) struct u64_vector times = {}, ticks = {};
	int64_t *result = xcalloc(profile_sample_count(profile), sizeof(*result));

	for (uint32_t i = 0; i < window->ticks.count; i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t tid = profile_label_number(profile, &sample, "tid");

		if (!window->ticks.items[i])
			continue;
		result[i] = interner_add(&tids, &tid, sizeof(tid));
		*u64_vector_at(&times, result[i]) += sample.values[WALL_BUSY];
		*u64_vector_at(&ticks, result[i]) += window->ticks.items[i];
	}
	for (uint32_t i = 0; i < window->ticks.count; i++)
		if (window->ticks.items[i])
			result[i] = (int64_t)(*u64_vector_at(&times, result[i]) /
					      *u64_vector_at(&ticks, result[i]));
	return result;
}

void waits_even_out(struct window *window)
{
	struct profile *profile = window->profile;
	_cleanup_(freep) int64_t *times = tick_times_find(window);
	size_t count = profile->moments.count;

	for (size_t i = 0; i < window->ticks.count; i++) {
		int64_t *values = profile->values.items + i * profile->type_count;

		if (window->ticks.items[i])
			values[WALL_ALL] = values[WALL_BUSY] =
				times[i] * (int64_t)window->ticks.items[i];
	}
	/* Each is added anew, at the end, and takes its old place. */
	for (size_t i = 0; i < count; i++) {
		struct profile_moment moment = profile->moments.items[i];
		int64_t time = times[moment.sample];

		if (!time)
			continue;
		profile_add_moment(profile, moment.sample, moment.time, 0,
				   (int64_t[]){ time, time, 0 });
		profile->moments.items[i] = profile->moments.items[--profile->moments.count];
	}
}
