/*
 * Reads a waiting thread's stack, interpreter frames and labels from outside, with the same code
 * that the BPF programs run for a running thread.
 */
#include "symbolize/sandbox/peeker_child.h"

#include <sys/prctl.h>
#include <sys/time.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/self.h"
#include "bpf/runtimes/state.h"
#include "bpf/unwind/code_scan_state.h"
#include "symbolize/runtimes/outline.h"
#include "symbolize/sandbox/memory_cache.h"
#include "symbolize/sandbox/sandbox.h"
#include "symbolize/threads/answer.h"

#define MEMORY_LIMIT (64 * MIB)
#define SOURCE_BLOCK_SIZE (64 * KIB)

/* Enough sets for the keys of all the functions that one walk may define. */
#define PEEK_KEY_SETS 256

/* A batch ends early once it has this many bytes of answers, or has needed this many reads. */
#define BATCH_ANSWER (512 * KIB)
#define BATCH_READS 4096

struct peek {
	int memory;
	struct memory_cache *cache; /* or NULL */
	struct buffer *out;
	uint64_t defined[PEEK_KEY_SETS][KEY_WAYS];
	uint32_t chunks;
	struct chunk_record chunk;
	struct labels_record labels;
	struct runtime_walk walk;
	struct code_scan scan;
};

/* Global, because target_read() takes no context, as in BPF. */
static struct peek *current;

#define WALKER static

typedef struct peek *walk_handle;

static bool target_read(void *to, uint64_t size, uint64_t address)
{
	return current->cache ? memory_cache_read(current->cache, to, size, address) :
				io_read_or_zero(current->memory, to, size, address);
}

static uint64_t target_word(uint64_t address)
{
	uint64_t word;

	target_read(&word, sizeof(word), address);
	return word;
}

static bool record_append(struct peek *peek, struct record_header *header, enum record_type type,
			  uint64_t size)
{
	header->type = type;
	buffer_append(peek->out, &size, sizeof(size));
	buffer_append(peek->out, header, size);
	buffer_append(peek->out, &(uint64_t){ 0 }, -size % 8);
	return true;
}

static int copy_chunk(walk_handle peek, uint64_t address, uint64_t end)
{
	uint64_t size = MIN(STACK_CHUNK_SIZE - address % STACK_CHUNK_SIZE, end - address);

	if (!target_read(peek->chunk.bytes, size, address))
		return CHUNK_ABSENT;
	peek->chunk.address = address;
	record_append(peek, &peek->chunk.header, RECORD_CHUNK,
		      offsetof(struct chunk_record, bytes) + size);
	return CHUNK_SENT;
}

static volatile uint32_t *chunk_count_of(walk_handle peek)
{
	return &peek->chunks;
}

static struct found_labels *labels_of(walk_handle peek)
{
	return &peek->labels.found;
}

static struct runtime_walk *walk_of(walk_handle peek)
{
	return &peek->walk;
}

static struct code_scan *code_scan_of(walk_handle peek)
{
	return &peek->scan;
}

static bool code_read(walk_handle peek, uint64_t address, uint8_t *to)
{
	(void)peek;
	return target_read(to, CODE_LINE, address);
}

static bool piece_send(walk_handle peek, struct runtime_walk *walk, uint64_t size)
{
	return size <= PIECE_SIZE &&
	       record_append(peek, &walk->piece.header, RECORD_PIECE,
			     offsetof(struct piece_record, piece.bytes) + size);
}

static bool frames_send(walk_handle peek, struct runtime_walk *walk, uint64_t count)
{
	return count <= FRAMES_PER_RECORD &&
	       record_append(peek, &walk->frames.header, RECORD_INTERPRETED,
			     offsetof(struct interpreted_record, frames) +
				     count * sizeof(struct interpreted_frame));
}

/* No key is kept between requests, so each answer defines the functions that it uses. */
static uint64_t *defined_keys(uint64_t key)
{
	return current->defined[(key >> 32) % PEEK_KEY_SETS];
}

#include "bpf/runtimes/walkers.h"
#include "bpf/unwind/copy.h"
#include "bpf/unwind/labels.h"

static void interpreter_read(struct peek *peek, const struct peek_request *request)
{
	struct runtime_walk *walk = &peek->walk;

	walk->runtime = request->runtime;
	walk->end.runtime = request->runtime_number;
	walk->end.base = request->runtime_base;
	walk->seed = walk->host_seed = request->seed;
	walk->tid = request->tid;
	walk->thread_pointer = request->place.thread_pointer;
	walk->stack_pointer = request->place.sp;
	walk->main_stack_top = request->place.main_top;
	walk->is_main_thread = request->place.is_main;
	walk->state = request->state;
	runtime_prepare(peek, walk);
	runtime_walk(peek, walk);
}

static void thread_read(const struct peek_request *request, int memory, struct memory_cache *cache,
			struct buffer *out)
{
	_cleanup_(freep) struct peek *peek = NEW(struct peek);
	const struct stack_place *place = &request->place;
	uint64_t size;

	current = peek;
	peek->memory = memory;
	peek->cache = cache;
	peek->out = out;
	if (request->copies_stack)
		copy_stacks(peek, place);
	if (request->runtime_number && place->thread_pointer)
		interpreter_read(peek, request);
	size = request->labels.kind ? labels_read(peek, &peek->labels.found, &request->labels,
						  place->thread_pointer, place->go_g) :
				      0;
	if (size)
		record_append(peek, &peek->labels.header, RECORD_LABELS,
			      offsetof(struct labels_record, found) + size);
	current = NULL;
}

/* Threads share a cache, since they mostly run the same code. All were listed before it is filled.
 */
static void batch_read(const struct peek_request *requests, int memory, struct buffer *out)
{
	size_t count = MIN(requests->batch_size, PEEKER_MAX_BATCH);
	_cleanup_(freep) struct memory_cache *cache = count > 1 ? NEW(struct memory_cache) : NULL;

	if (cache)
		cache->memory = memory;
	for (size_t i = 0; i < count && out->count < BATCH_ANSWER; i++) {
		size_t start = out->count;
		uint64_t size = 0;

		buffer_append(out, &size, sizeof(size));
		thread_read(&requests[i], memory, cache, out);
		size = out->count - start - sizeof(size);
		memcpy(out->items + start, &size, sizeof(size));
		if (cache && cache->misses > BATCH_READS)
			return;
	}
}

static bool word_is_unchanged(int memory, uint64_t address, uint64_t before)
{
	uint64_t word;

	return !before || (io_read_or_zero(memory, &word, sizeof(word), address) && word == before);
}

/* Gives nothing if the source has been moved or freed since the sample. */
static void script_read(const struct script_place *place, int memory, struct buffer *out)
{
	struct outliner outliner = { .character_size = place->character_size };
	_cleanup_(freep) uint8_t *block = xcalloc(SOURCE_BLOCK_SIZE, 1);
	bool is_whole = true;

	for (uint64_t done = 0; is_whole && done < place->size; done += SOURCE_BLOCK_SIZE) {
		size_t size = MIN(place->size - done, SOURCE_BLOCK_SIZE);

		is_whole = io_read_or_zero(memory, block, size, place->address + done);
		outliner_add(&outliner, cursor_over(block, size));
	}
	outliner_finish(&outliner, out);
	if (!is_whole || !word_is_unchanged(memory, place->address, place->first_word) ||
	    !word_is_unchanged(memory, place->address + place->size - 8, place->last_word))
		out->count = 0;
}

/* A page on a hung file system would block the peeker for ever. 0 cancels the timer. */
static void deadline_set(time_t seconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

/*
 * A seccomp rule that cannot be added leaves its call refused, and the peeker exits at its first
 * request.
 */
static int confine(void)
{
	scmp_filter_ctx filter = sandbox_filter_create();

	if (!filter)
		return -ENOMEM;
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setitimer), 0);
	return sandbox_enter(filter, MEMORY_LIMIT);
}

int peeker_child_main(int socket)
{
	struct peek_request requests[PEEKER_MAX_BATCH], *request = requests;
	int memory;

	prctl(PR_SET_NAME, "lsprofd-peeker");
	self_volunteer_for_oom();
	if (confine())
		return 1;
	while (io_receive(socket, request, sizeof(*request), &memory, 1) == 0 && memory >= 0 &&
	       io_read_all(socket, request + 1, peek_batch_rest(request)) == 0) {
		_cleanup_(vector_freep) struct buffer records = {};

		deadline_set(PEEKER_SECONDS);
		if (request->script.size)
			script_read(&request->script, memory, &records);
		else if (request->threads.type)
			thread_query_answer(&request->threads, &request->runtime,
					    request->runtime_base, memory, PEEKER_MAX_ANSWER,
					    &records);
		else
			batch_read(requests, memory, &records);
		deadline_set(0);
		closep(&memory);
		if (io_write_all(socket, &(uint64_t){ records.count }, sizeof(uint64_t)) ||
		    io_write_all(socket, records.items, records.count))
			return 1;
	}
	return 0;
}
