#include "symbolize/sandbox/reader_budget.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/lock.h"

/* Killing a reader that has less than 1/64 of the limit would free next to nothing. */
#define SMALL_CLAIM_RATIO 64

#define DATA_FIELD 5 /* of /proc/PID/statm */

struct reader_budget reader_budget = { .lock = PTHREAD_MUTEX_INITIALIZER };

uint64_t reader_budget_earned(uint64_t duration, unsigned int cpus)
{
	return duration / 200 * MAX(cpus, 10);
}

static void debt_update(struct reader_budget *budget, uint64_t now)
{
	static unsigned int cpus;

	if (now <= budget->updated_at)
		return;
	cpus = cpus ?: sysconf(_SC_NPROCESSORS_ONLN);
	budget->debt -= MIN(budget->debt, reader_budget_earned(now - budget->updated_at, cpus));
	budget->updated_at = now;
}

void reader_budget_charge(struct reader_budget *budget, uint64_t now, uint64_t cpu_time)
{
	LOCK_SCOPE(&budget->lock);

	debt_update(budget, now);
	budget->debt += cpu_time;
}

bool reader_budget_allows(struct reader_budget *budget, uint64_t now, uint64_t reserve)
{
	LOCK_SCOPE(&budget->lock);

	debt_update(budget, now);
	return budget->debt + reserve < READER_BURST;
}

/*
 * The oldest reader is spared. If the largest were killed, two readers could evict each other for
 * ever.
 */
bool reader_budget_claim(struct reader_budget *budget, struct memory_claim *claim, uint64_t size,
			 uint64_t limit)
{
	LOCK_SCOPE(&budget->lock);
	struct memory_claim **link = &budget->claims;
	uint64_t total = 0, small = limit / SMALL_CLAIM_RATIO;
	const struct memory_claim *oldest = NULL;
	bool is_evicted;

	while (*link && *link != claim)
		link = &(*link)->next;
	if (!*link)
		*claim = (struct memory_claim){};
	*link = claim;
	claim->size = size;
	for (const struct memory_claim *each = budget->claims; each; each = each->next) {
		total += each->size;
		if (!oldest && each->size > small)
			oldest = each;
	}
	is_evicted = total > limit && size > small && claim != oldest;
	if (is_evicted || !size)
		*link = claim->next;
	return !is_evicted;
}

uint64_t process_data_size(int pid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%d/statm", pid);
	_cleanup_(vector_freep) struct buffer text = {};
	uint64_t pages = 0;
	char *rest;

#ifdef HAS_SHADOW_MEMORY
	return 0;
#endif
	io_read_file(path, KIB, &text);
	rest = buffer_string(&text);
	for (int i = 0; i <= DATA_FIELD; i++)
		pages = strtoull(rest, &rest, 10);
	return pages * sysconf(_SC_PAGESIZE);
}
