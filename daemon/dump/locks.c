#include "daemon/dump/locks.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/dump/listing.h"
#include "daemon/dump/notes.h"
#include "proto/profile/waits.h"

/* A JVM wakes one waiter of each monitor now and then, only to try again. */
#define MAX_IDLE_SWITCHES 2

/* What the first reading found of a thread. */
struct earlier {
	struct dump_lock lock;
	uint64_t switches;
};

/* A thread waits for at most one other, so each search follows one path. */
static void cycles_find(struct dump *dump)
{
	uint32_t search = 0;

	vector_foreach(start, &dump->shown) {
		struct dump_thread *thread = *start, *first;
		struct dump_threads cycle = {};

		for (search++; thread && !thread->search; thread = thread->lock.holder)
			thread->search = search;
		if (!thread || thread->search != search)
			continue;
		for (first = thread; thread && (thread != first || !cycle.count);
		     thread = thread->lock.holder)
			vector_push(&cycle, thread);
		vector_push(&dump->deadlocks, cycle);
	}
}

static bool is_still_waiting(const struct dump *dump, const struct dump_thread *thread)
{
	return dump_thread_is_alive(dump, thread) && thread->latest.futex.address == thread->futex;
}

/*
 * The locks are read one by one while the process runs, so a cycle may never have existed at any
 * one moment. It did if no thread of it has left its wait, and a second reading finds the same
 * holders.
 */
static void cycles_confirm(struct dump *dump, const struct earlier *earlier)
{
	size_t kept = 0;

	for (size_t i = 0; i < dump->shown.count; i++) {
		struct dump_thread *thread = dump->shown.items[i];

		thread->is_deadlocked =
			thread->lock.address == earlier[i].lock.address &&
			thread->lock.holder == earlier[i].lock.holder &&
			is_still_waiting(dump, thread) &&
			thread->latest.switches - earlier[i].switches <= MAX_IDLE_SWITCHES;
	}
	vector_foreach(cycle, &dump->deadlocks) {
		bool is_stuck = true;

		vector_foreach(thread, cycle)
			is_stuck &= (*thread)->is_deadlocked;
		if (is_stuck)
			dump->deadlocks.items[kept++] = *cycle;
		else
			vector_free(cycle);
	}
	dump->deadlocks.count = kept;
	vector_foreach(thread, &dump->shown)
		(*thread)->is_deadlocked = false;
	vector_foreach(cycle, &dump->deadlocks)
		vector_foreach(thread, cycle)
			(*thread)->is_deadlocked = true;
}

static void lock_settle(struct dump *dump, struct dump_thread *thread)
{
	struct dump_lock *lock = &thread->lock;
	const char *wait = dump_string(dump, thread->wait);

	/* Python's conditions, events and queues wait on a plain lock of their own. */
	if (!is_still_waiting(dump, thread) ||
	    (lock->holder_state == HOLDER_UNRECORDED && !text_equal(wait, wait_name(WAIT_LOCK))))
		*lock = (struct dump_lock){};
	/* The thread has got the lock since, and waits for it again. */
	if (lock->holder == thread && !thread->is_deadlocked) {
		lock->holder_state = HOLDER_UNKNOWN;
		lock->holder = NULL;
	}
	if (lock->holder)
		lock->holder->is_holder = true;
	if (lock->address)
		thread->wait = profile_add_string(dump->profile, wait_name(WAIT_LOCK));
}

int dump_find_locks(struct dump *dump, const struct sampler_maps *maps, struct opener *opener)
{
	_cleanup_(freep) struct earlier *earlier = xcalloc(dump->shown.count, sizeof(*earlier));
	int err = dump_list_threads(dump, maps, NULL);

	if (err)
		return err;
	dump_read_notes(dump, opener);
	for (size_t i = 0; i < dump->shown.count; i++)
		earlier[i] = (struct earlier){ .lock = dump->shown.items[i]->lock,
					       .switches = dump->shown.items[i]->latest.switches };
	cycles_find(dump);
	if (dump->deadlocks.count)
		dump_read_notes(dump, opener);
	err = dump_list_threads(dump, maps, NULL);
	if (err)
		return err;
	cycles_confirm(dump, earlier);
	vector_foreach(thread, &dump->shown)
		lock_settle(dump, *thread);
	return 0;
}
