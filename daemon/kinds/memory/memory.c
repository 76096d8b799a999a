/*
 * Resident memory, by the stack that first touched it. The kernel side knows which sampled pages
 * are left, and the kernel's own counts give each process's total.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/kinds/carry.h"
#include "daemon/kinds/heap/samples.h"
#include "daemon/kinds/kind.h"
#include "daemon/kinds/memory/tables.h"

#define MAX_STATUS_SIZE (64 * KIB)
#define SPARE_SAMPLES 16384

/* A window keeps this many entries of ended processes, beyond as many as the kernel's table. */
#define MAX_ENDED_ENTRIES 65536

/* The tables are tidied when the smallest may be half full. */
#define PAGES_PER_CHANGE (2UL * PAGES_PER_RANGE)

/* All times are by the kernel's clock. */
struct memory {
	struct kind_context context;
	struct carried older;
	uint64_t began;
	uint64_t last_listed;
	uint64_t changes;    /* when the tables were last read */
	size_t samples_left; /* in the open window, when those of freed pages last went */
};

static void resident_add(struct profile *profile, uint32_t sample, const struct live_bytes *bytes)
{
	profile->values.items[sample] += bytes->amount.bytes;
}

/*
 * Whether what a process had at its end counts. A snapshot of a command has each of its processes.
 * Elsewhere, those that come and go would add up to more than was ever resident at once.
 */
static bool end_counts(const struct memory *memory, const struct space_entry *space)
{
	if (space->ending != SPACE_EXITED)
		return false;
	return killer_of(space->status) ||
	       (memory->context.keeps_leaks &&
		(memory->context.has_command || space->started <= memory->began));
}

static void killer_note(struct window *window, const struct space_entry *space)
{
	if (killer_of(space->status))
		vector_push(&window->owners,
			    (struct heap_owner){ .started = space->started,
						 .pid = space->pid,
						 .signal = killer_of(space->status) });
}

/* An entry whose stack may be in an earlier window is added when this window is finished. */
static void ended_add(const struct memory *memory, struct window *window,
		      const struct sampled_space *space)
{
	size_t limit = memory->context.maps->variables->memory_status.capacity + MAX_ENDED_ENTRIES;
	_cleanup_(vector_freep) struct live_bytes_list live = {};

	if (window->owners.count < limit)
		killer_note(window, &space->entry);
	ledger_settle(space, NEVER, getpagesize(), &live);
	vector_foreach(bytes, &live) {
		const struct live_allocation *touch = key_find(&window->allocations, &bytes->key);

		if (touch)
			resident_add(window->profile, touch->sample, bytes);
		if (touch && bytes->key.serial)
			continue;
		bytes->amount.bytes *= !touch;
		if (window->live.count < limit)
			vector_push(&window->live, *bytes);
	}
}

/* Reads the tables, and has the kernel side sample less often while its table of pages fills. */
static void tables_read(struct memory *memory, struct memory_tables *tables)
{
	volatile struct memory_status *status = &memory->context.maps->variables->memory_status;
	size_t held = 0;

	memory->changes = status->changes;
	memory_tables_read(memory->context.maps, tables);
	vector_foreach(space, &tables->spaces)
		held += space->entry.ending ? 0 : space->page_count;
	held = held * 8 / status->capacity;
	status->thinning = held > 3 ? held - 3 : 0;
	memory->context.counters->allocations_untracked = status->refused;
}

/* Makes room in the kernel's tables, and in the window. */
static void memory_periodic(void *state, struct window *open, uint64_t settled)
{
	struct memory *memory = state;
	const struct sampler_maps *maps = memory->context.maps;
	volatile struct memory_status *status = &maps->variables->memory_status;
	_cleanup_(memory_tables_deinit) struct memory_tables tables = {};
	_cleanup_(vector_freep) struct live_bytes_list left = {};

	if (status->changes - memory->changes < status->capacity / PAGES_PER_CHANGE &&
	    open->allocations.count <
		    memory->samples_left + MIN(SPARE_SAMPLES, status->capacity / 8))
		return;
	tables_read(memory, &tables);
	vector_sort(&open->allocations, allocation_key_compare);
	vector_foreach(space, &tables.spaces) {
		if (!space->entry.ending || space->entry.ended + maps->clock_offset > settled) {
			ledger_settle(space, NEVER, getpagesize(), &left);
			continue;
		}
		if (end_counts(memory, &space->entry))
			ended_add(memory, open, space);
		memory_tables_remove(maps, space);
	}
	vector_foreach(bytes, &open->live)
		vector_push(&left, *bytes);
	vector_sort(&left, allocation_key_compare);
	allocations_prune(&open->allocations, &left);
	memory->samples_left = open->allocations.count;
}

/* /proc may add up what each CPU has counted. A status is read without the mmap lock. */
static void resident_refine(struct space_entry *space)
{
	static const char *const keys[PAGE_CLASSES] = { [CLASS_ANONYMOUS] = "\nRssAnon:",
							[CLASS_SHARED] = "\nRssShmem:",
							[CLASS_FILE] = "\nRssFile:" };
	_cleanup_(freep) char *path = xasprintf("/proc/%u/status", space->pid);
	_cleanup_(vector_freep) struct buffer text = {};

	if (io_read_file(path, MAX_STATUS_SIZE, &text))
		return;
	for (enum page_class class = 0; class < PAGE_CLASSES; class ++) {
		const char *line = strstr(buffer_string(&text), keys[class]);

		if (line)
			space->resident[class] = strtoull(line + strlen(keys[class]), NULL, 10) *
						 KIB / getpagesize();
	}
}

/* Notes what is resident now. */
static void memory_close(void *state, struct window *window, uint64_t now, bool is_last)
{
	struct memory *memory = state;
	const struct sampler_maps *maps = memory->context.maps;
	_cleanup_(memory_tables_deinit) struct memory_tables tables = {};
	uint64_t time = now - maps->clock_offset;

	(void)is_last;
	memory_tables_list_processes(maps, time);
	tables_read(memory, &tables);
	vector_foreach(space, &tables.spaces) {
		struct space_entry *entry = &space->entry;
		bool has_ended = entry->ending && entry->ended <= time;
		/* Two lists have lacked it, so it is no longer selected, or its end was missed. */
		bool is_gone = !entry->ending && entry->listed < memory->last_listed;

		if (!entry->ending && !is_gone)
			resident_refine(entry);
		if (has_ended ? end_counts(memory, entry) : !is_gone)
			ledger_settle(space, time, getpagesize(), &window->live);
		if (has_ended && end_counts(memory, entry))
			killer_note(window, entry);
		if (has_ended || is_gone)
			memory_tables_remove(maps, space);
	}
	vector_sort(&window->live, allocation_key_compare);
	memory->samples_left = 0;
	memory->last_listed = time;
}

static struct profile *memory_finish(void *state, struct window *window)
{
	_cleanup_(vector_freep) struct heap_owners owners = window->owners;
	struct profile *finished;

	window->owners = (struct heap_owners){};
	finished = carried_finish(&((struct memory *)state)->older, window, resident_add);
	heap_samples_finish(finished, &owners);
	return finished;
}

static int memory_start(void *state, struct window *first)
{
	struct memory *memory = state;
	const struct sampler_maps *maps = memory->context.maps;
	int err = memory_tables_list_processes(maps, clock_now() - maps->clock_offset);

	(void)first;
	maps->variables->memory_status.has_listed = true;
	memory->began = clock_now() - maps->clock_offset;
	return err;
}

static void *memory_create(const struct kind_context *context)
{
	struct memory *memory = NEW(struct memory);

	memory->context = *context;
	return memory;
}

static void memory_destroy(void *state)
{
	carried_deinit(&((struct memory *)state)->older);
	free(state);
}

const struct kind_ops memory_ops = {
	.create = memory_create,
	.destroy = memory_destroy,
	.start = memory_start,
	.periodic = memory_periodic,
	.close = memory_close,
	.ends_before_close = true,
	.finish = memory_finish,
	.overflow_advice =
		"there are too many processes or sampled pages, so some count as [not tracked] or not at all; raise --memory-limit or --memory-interval",
};
