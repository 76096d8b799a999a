#include "symbolize/helper/reader_budget.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/lock.h"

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

bool reader_budget_claim(struct reader_budget *budget, struct memory_claim *claim, uint64_t size,
			 uint64_t limit)
{
	LOCK_SCOPE(&budget->lock);
	uint64_t others = 0, largest = 0;

	for (struct memory_claim **link = &budget->claims; *link;) {
		if (*link == claim) {
			*link = claim->next;
			continue;
		}
		others += (*link)->size;
		largest = MAX(largest, (*link)->size);
		link = &(*link)->next;
	}
	/* A process that is alone has its own rlimit. One that gives way counts no longer. */
	if (!size || (others && size + others > limit && size >= largest))
		return !size;
	*claim = (struct memory_claim){ .next = budget->claims, .size = size };
	budget->claims = claim;
	return true;
}

uint64_t process_data_size(int pid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%d/statm", pid);
	_cleanup_(vector_freep) struct buffer text = {};
	uint64_t pages = 0;
	char *rest;

	io_read_file(path, KIB, &text);
	rest = buffer_string(&text);
	for (int i = 0; i <= DATA_FIELD; i++)
		pages = strtoull(rest, &rest, 10);
	return pages * sysconf(_SC_PAGESIZE);
}
