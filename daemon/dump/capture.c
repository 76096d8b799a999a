#include "daemon/dump/capture.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/dump/listing.h"
#include "daemon/kinds/wall/peek.h"
#include "daemon/kinds/wall/sleepers.h"
#include "daemon/samples/interpreted.h"

/* A stack that may get better is taken this often, with a pause between. */
#define MAX_ATTEMPTS 5
#define ATTEMPT_PAUSE (10 * MILLISECOND)

/* A thread that has waited this long for a CPU is not waited for. */
#define LONGEST_QUEUE (500 * MILLISECOND)

/* Each turn goes through all samples that wait, so further sleepers are left to the next list. */
#define MAX_WAITING 2048

#define MAX_PEEKS (4UL * PEEKER_MAX_BATCH)

#define TURN (3 * MILLISECOND)

/* The threads that still have no stack are given up after this long with no progress, or at all. */
#define IDLE_TIMEOUT (3 * SECOND)
#define TIMEOUT (60 * SECOND)

#define NAMING_TIMEOUT (40 * SECOND)

struct capture {
	struct waits waits;
	struct peeks peeks;
	struct dump *dump;
	struct profiler *profiler;
	uint64_t started_at; /* by then every thread has a clock, and is in the dump */
	uint64_t progress_at;
};

static void *capture_create(const struct kind_context *context)
{
	struct capture *capture = NEW(struct capture);

	capture->waits = (struct waits){ .maps = context->maps,
					 .stop = NEVER,
					 .credits = HASHMAP_INIT(uint64_t) };
	capture->peeks = (struct peeks){ .host = context->host,
					 .waits = &capture->waits,
					 .piece_taker = context->piece_taker,
					 .limit = MAX_PEEKS,
					 .seed = hash_jitter(UINT64_MAX) };
	return capture;
}

static void capture_destroy(void *state)
{
	struct capture *capture = state;

	peeks_deinit(&capture->peeks);
	waits_deinit(&capture->waits);
	free(capture);
}

/* The sample's thread, if that still needs a stack; or NULL. */
static struct dump_thread *thread_of(const struct capture *capture, const struct sample *sample)
{
	struct dump_thread *thread = hashmap_get(&capture->dump->threads, &sample->record.tid);

	return thread && thread->is_candidate && thread->process->pid == sample->record.pid &&
			       !thread->is_captured ?
		       thread :
		       NULL;
}

static bool capture_accept(void *state, struct sample *sample)
{
	const struct capture *capture = state;
	struct dump_thread *thread = thread_of(capture, sample);
	uint64_t time = sample->record.header.time;

	if (sample_is_probe(sample))
		return true;
	if (!thread || time < MAX(capture->started_at, thread->attempt_at) ||
	    capture->profiler->finisher.waiting.count >= MAX_WAITING)
		return false;
	if (!sample->is_sleeper)
		thread->attempt_at = time + ATTEMPT_PAUSE;
	return true;
}

static bool capture_read_memory(void *state, struct pending_sample *pending)
{
	return peek_advance(&((struct capture *)state)->peeks, pending);
}

static void capture_release(void *state, struct pending_sample *pending)
{
	peek_release(&((struct capture *)state)->peeks, pending);
}

static void process_learn(struct dump_process *process, const struct pending_sample *pending)
{
	const struct attachment *attachment = &pending->attachment;
	const char *executable = pending->space->origin->executable;

	process->is_selected = true;
	if (!process->executable && executable)
		process->executable = xstrdup(executable);
	if (process->runtime || !attachment->number)
		return;
	process->runtime = xmemdup(&attachment->file->facts.interpreter, sizeof(*process->runtime));
	process->runtime_base = attachment->base;
}

/* A running thread's first stacks come before the kernel side knows the process's runtime. */
static bool stack_is_whole(const struct pending_sample *pending)
{
	_cleanup_(vector_freep) struct woven_stack woven = { .stop = pending->sample->record.stop };

	interpreted_weave(pending, &woven);
	vector_foreach(mapping, &pending->mappings)
		if (*mapping && mapping_is_jit(*mapping) && !pending->attachment.number)
			return false;
	return woven.stop < STOP_FIRST_TRUNCATED && !woven.has_gap;
}

static bool stack_is_final(struct capture *capture, struct dump_thread *thread,
			   const struct pending_sample *pending)
{
	const struct runtime_loader *loader = &capture->profiler->loader;
	const struct sample *sample = pending->sample;

	if (stack_is_whole(pending))
		return true;
	/* Generated code that was preempted is unwound better once the thread runs again. */
	if (sample->is_sleeper && sample->record.wait.queued &&
	    sample->record.wait.length < LONGEST_QUEUE)
		return false;
	/* A sample from a gap in perf's records has no mappings, and a later one will. */
	if (sample->record.stop != STOP_BUSY && sample->record.stop != STOP_PROCESS_UNKNOWN &&
	    peek_is_complete(pending))
		return true;
	/* A thread that woke while it was read sends a stack of its own. */
	if (sample->is_sleeper && !sleeper_is_still(capture->waits.maps, sample))
		return false;
	/* An attempt counts only if it could gain from what the one before has brought in. */
	if (sample->record.header.time < thread->failed_at ||
	    (!sample->is_sleeper && (loader->is_paused || loader->worker)))
		return false;
	thread->failed_at = clock_now();
	return ++thread->attempts >= MAX_ATTEMPTS;
}

/* A sample that comes at the end of a wait stands for the sleep in it, if there was one. */
static void moment_note(const struct capture *capture, struct dump_thread *thread,
			struct sample *sample)
{
	struct sample_record *record = &sample->record;
	const struct thread_record *listed = &thread->latest;
	uint64_t time = record->header.time, began = time - MIN(time, record->wait.length);
	bool is_queued = sample->is_sleeper ? record->wait.queued :
					      record->wait.queued >= record->wait.length;

	thread->state = !record->wait.length ? DUMP_RUNNING :
			is_queued	     ? DUMP_RUNNABLE :
					       DUMP_SLEEPING;
	/* The window gets one entry for the thread. */
	sample->asleep = thread->state == DUMP_SLEEPING;
	sample->queued = thread->state == DUMP_RUNNABLE;
	sample->throttled = sample->queued && record->wait.throttled;
	record->weight = 1;
	if (thread->state != DUMP_SLEEPING)
		return;
	thread->futex = record->wait.object;
	thread->waited = record->wait.length;
	if (listed->state && began <= listed->time)
		thread->state = dump_state_of(listed->state);
	/* Only the scheduler knows how long the thread had slept when its clock was started. */
	listed = &thread->first;
	if (began <= capture->waits.start)
		thread->waited = listed->state && listed->idle_length ?
					 listed->idle_length + time - listed->time :
					 0;
}

static bool capture_weigh(void *state, struct pending_sample *pending)
{
	struct capture *capture = state;
	struct sample *sample = pending->sample;
	struct dump_process *process = hashmap_get(&capture->dump->processes, &sample->record.pid);
	struct dump_thread *thread = thread_of(capture, sample);

	if (!process || pending->verdict != VERDICT_WANTED)
		return false;
	process_learn(process, pending);
	if (!thread || sample_is_probe(sample) || !stack_is_final(capture, thread, pending))
		return false;
	moment_note(capture, thread, sample);
	thread->is_captured = true;
	capture->progress_at = clock_now();
	return true;
}

const struct kind_ops dump_ops = {
	.create = capture_create,
	.destroy = capture_destroy,
	.accept = capture_accept,
	.sample_hooks = { .read_memory = capture_read_memory,
			  .weigh = capture_weigh,
			  .release = capture_release },
	.lists_threads = true,
	.is_urgent = true,
	.overflow_advice =
		"there are too many threads, so some have no stack; raise --memory-limit",
};

static bool is_complete(const struct dump *dump)
{
	const struct dump_thread *thread;

	hashmap_foreach(thread, &dump->threads)
		if (dump_thread_is_selected(thread) && dump_thread_is_alive(dump, thread) &&
		    !thread->is_captured)
			return false;
	return true;
}

/* Returns once all samples up to now have been through their stages. */
static void samples_await(struct capture *capture, struct pipeline *pipeline)
{
	const struct profiler *profiler = capture->profiler;
	uint64_t start = clock_now();

	do {
		pipeline_turn(pipeline, clock_now() + TURN);
		if (profiler->loader.worker)
			capture->progress_at = clock_now();
	} while (finisher_settled_time(&profiler->finisher) < start);
	if (clock_now() - start > IDLE_TIMEOUT / 2)
		capture->progress_at = clock_now();
}

/* Whether a thread that lacks a stack has been seen to run. */
static bool has_running_thread(const struct dump *dump)
{
	const struct dump_thread *thread;

	hashmap_foreach(thread, &dump->threads)
		if (thread->is_candidate && !thread->is_captured &&
		    (!thread->first.state || thread->attempt_at))
			return true;
	return false;
}

static int stacks_take(struct capture *capture, struct pipeline *pipeline)
{
	const struct sampler_maps *maps = capture->waits.maps;
	struct timeline *timeline = &pipeline_host(pipeline)->timeline;
	struct dump *dump = capture->dump;
	/* This only starts the clocks: no wait is that long. */
	int err = sleepers_list(maps, NEVER / 2, timeline);

	capture->waits.start = clock_now();
	err = err ?: dump_list_threads(dump, maps, timeline);
	capture->progress_at = capture->started_at = clock_now();
	dump->time = clock_read(CLOCK_REALTIME);
	/* A runtime's sampler takes longer to load than all the rest, and sleepers need none. */
	capture->profiler->loader.is_paused = !has_running_thread(dump);
	while (!err) {
		err = sleepers_list(maps, 0, timeline);
		samples_await(capture, pipeline);
		if (err || is_complete(dump) || clock_now() > capture->progress_at + IDLE_TIMEOUT ||
		    clock_now() > capture->started_at + TIMEOUT)
			break;
		capture->profiler->loader.is_paused &= !has_running_thread(dump);
		err = dump_list_threads(dump, maps, timeline);
	}
	return err;
}

int dump_capture(struct dump *dump, struct pipeline *pipeline, struct profiler *profiler)
{
	struct capture *capture = profiler->finisher.kind_state;
	int err;

	capture->dump = dump;
	capture->profiler = profiler;
	err = stacks_take(capture, pipeline);
	if (err)
		return err;
	capture->started_at = NEVER;
	profiler_begin_stop(profiler, clock_now());
	pipeline_finish_stop(pipeline, NAMING_TIMEOUT);
	dump->profile = profiler_take(profiler);
	return 0;
}
