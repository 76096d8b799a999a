#include "daemon/dump/notes.h"

#include <linux/futex.h>

#include "base/cursor.h"
#include "base/text.h"
#include "bpf/unwind/thread_stack.h"
#include "proto/profile/waits.h"

/* Finds the threads that the notes of one process speak of. */
struct reading {
	struct dump *dump;
	struct opener *opener;
	struct interner own_ids;	/* of all threads: a PID namespace and a tid in it */
	struct dump_threads by_own_id;	/* numbered as @own_ids */
	struct dump_process *process;	/* its threads are sorted by their thread pointers */
	const struct dump_thread *host; /* a live thread of that process */
};

static struct dump_thread *thread_by_tid(const struct reading *reading, uint64_t tid)
{
	const uint64_t key[] = { reading->host->latest.pid_namespace, tid };
	uint32_t number = interner_find(&reading->own_ids, key, sizeof(key));

	return number < reading->by_own_id.count ? reading->by_own_id.items[number] : NULL;
}

/* A pthread_t is the thread pointer, or on arm64 a little below it. */
static struct dump_thread *thread_by_pthread(const struct reading *reading, uint64_t pthread)
{
	const struct dump_threads *threads = &reading->process->threads;
	size_t low = 0, high = threads->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (threads->items[middle]->latest.thread_pointer < pthread)
			low = middle + 1;
		else
			high = middle;
	}
	for (; pthread && low < threads->count &&
	       threads->items[low]->latest.thread_pointer - pthread < CONTROL_BLOCK_SIZE;
	     low++)
		if (dump_thread_is_alive(reading->dump, threads->items[low]))
			return threads->items[low];
	return NULL;
}

static struct dump_thread *thread_find(const struct reading *reading, struct thread_id id)
{
	return id.type == ID_TID     ? thread_by_tid(reading, id.value) :
	       id.type == ID_PTHREAD ? thread_by_pthread(reading, id.value) :
				       NULL;
}

/* After a fork, a private lock may still name a thread of the parent. */
static void holder_find(const struct reading *reading, struct dump_thread *waiter,
			struct thread_id id)
{
	struct dump_thread *holder = thread_find(reading, id);
	bool is_private = waiter->latest.futex.operation & FUTEX_PRIVATE_FLAG;
	struct dump_lock *lock = &waiter->lock;

	if (holder && (holder->process == waiter->process || !is_private)) {
		lock->holder_state = HOLDER_THREAD;
		lock->holder = holder;
	} else if (id.type == ID_PTHREAD || (id.type == ID_TID && is_private)) {
		lock->holder_state = HOLDER_GONE;
	} else if (id.type == ID_UNRECORDED) {
		lock->holder_state = HOLDER_UNRECORDED;
	} else if (id.type == ID_READERS) {
		lock->holder_state = HOLDER_READERS;
	}
}

static bool is_in_same_wait(const struct dump *dump, const struct dump_thread *thread)
{
	return thread->futex && dump_thread_is_alive(dump, thread) &&
	       thread->latest.futex.address == thread->futex;
}

static void notes_take(const struct reading *reading, struct cursor notes)
{
	struct profile *profile = reading->dump->profile;

	for (const uint8_t *bytes; (bytes = cursor_bytes(&notes, sizeof(struct thread_note)));) {
		const char *name = cursor_string(&notes), *type = cursor_string(&notes);
		struct dump_thread *thread;
		struct thread_note note;

		memcpy(&note, bytes, sizeof(note));
		thread = thread_find(reading, note.thread);
		if (!thread || thread->process != reading->process)
			continue;
		if (*name)
			thread->name =
				profile_add_bytes(profile, name, strnlen(name, MAX_THREAD_TEXT));
		if (!note.lock || !is_in_same_wait(reading->dump, thread))
			continue;
		thread->lock = (struct dump_lock){
			.address = note.lock,
			.type = profile_add_bytes(profile, type, strnlen(type, MAX_THREAD_TEXT)),
		};
		holder_find(reading, thread, note.holder);
	}
}

/* After a failure the process is left alone, since each further query could take seconds. */
static void query_run(const struct reading *reading, struct peek_request *request)
{
	_cleanup_(vector_freep) struct buffer answer = {};
	struct dump_process *process = reading->process;

	if (!process->is_unreadable)
		process->is_unreadable = opener_peek(reading->opener, request, &answer) != 0;
	if (!process->is_unreadable)
		notes_take(reading, cursor_over(answer.items, answer.count));
	request->threads.wait_count = 0;
}

/* Most threads of a large process wait for a condition, and so cost no query. */
static bool may_wait_for_lock(const struct dump *dump, const struct dump_thread *thread)
{
	return is_in_same_wait(dump, thread) &&
	       ((thread->latest.futex.operation & FUTEX_CMD_MASK) == FUTEX_WAIT ||
		!text_equal(dump_string(dump, thread->wait), wait_name(WAIT_CONDITION)));
}

static int by_thread_pointer(const void *a, const void *b)
{
	return COMPARE((*(struct dump_thread *const *)a)->latest.thread_pointer,
		       (*(struct dump_thread *const *)b)->latest.thread_pointer);
}

static void process_read(struct reading *reading)
{
	struct dump_process *process = reading->process;
	struct peek_request request = { .tid = reading->host->tid };
	struct thread_query *query = &request.threads;

	vector_sort(&process->threads, by_thread_pointer);
	if (process->runtime) {
		request.runtime = process->runtime->runtime;
		request.runtime_base = process->runtime_base;
		query->layout = process->runtime->threads;
		query->type = QUERY_THREADS;
		query_run(reading, &request);
	}
	query->type = QUERY_LOCKS;
	vector_foreach(item, &process->threads) {
		const struct dump_thread *thread = *item;

		if (thread->lock.address || !may_wait_for_lock(reading->dump, thread))
			continue;
		query->waits[query->wait_count++] =
			(struct futex_wait){ .call = thread->latest.futex,
					     .own_tid = thread->latest.own_tid,
					     .caller = thread->caller };
		if (query->wait_count == MAX_QUERIED_WAITS)
			query_run(reading, &request);
	}
	if (query->wait_count)
		query_run(reading, &request);
}

/* A sleeping thread is the least likely to end before the memory is opened through it. */
static const struct dump_thread *host_choose(const struct dump *dump,
					     const struct dump_process *process)
{
	const struct dump_thread *best = NULL;

	vector_foreach(thread, &process->threads)
		if (dump_thread_is_alive(dump, *thread) &&
		    (!best || (*thread)->latest.idle_length > best->latest.idle_length))
			best = *thread;
	return best;
}

void dump_read_notes(struct dump *dump, struct opener *opener)
{
	struct reading reading = { .dump = dump, .opener = opener };
	struct dump_thread *thread;

	hashmap_foreach(thread, &dump->threads) {
		const uint64_t key[] = { thread->latest.pid_namespace, thread->latest.own_tid };

		thread->lock = (struct dump_lock){};
		if (dump_thread_is_alive(dump, thread) &&
		    interner_add(&reading.own_ids, key, sizeof(key)) == reading.by_own_id.count)
			vector_push(&reading.by_own_id, thread);
	}
	hashmap_foreach(reading.process, &dump->processes) {
		reading.host =
			reading.process->is_selected ? host_choose(dump, reading.process) : NULL;
		if (reading.host)
			process_read(&reading);
	}
	interner_deinit(&reading.own_ids);
	vector_free(&reading.by_own_id);
}
