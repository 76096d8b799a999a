/*
 * Works out what is in use. The kernel side knows which sampled allocations are live, and a window
 * has the stacks of those that were made in it. The stacks of older ones are kept here.
 */
#include "base/alloc.h"
#include "base/io.h"
#include "daemon/kinds/carry.h"
#include "daemon/kinds/heap/notices.h"
#include "daemon/kinds/heap/samples.h"
#include "daemon/kinds/heap/tables.h"
#include "daemon/kinds/kind.h"
#include "daemon/window/add.h"

#define SPARE_ALLOCATIONS 16384
#define MAX_STATUS_SIZE (64 * KIB)

/*
 * A window keeps this many entries of ended processes, beyond as many as the kernel's table holds.
 */
#define MAX_ENDED_ENTRIES 65536

struct heap {
	const struct sampler_maps *maps;
	struct counters *counters;
	bool keeps_leaks; /* what any program has left at its exit or exec counts as in use */

	struct carried older;
	struct heap_status told;
	uint64_t closed;	 /* when the last window noted what was in use */
	uint64_t endings;	 /* that have been dealt with */
	size_t allocations_left; /* in the open window, when those that were freed last went */
};

static void live_bytes_add(struct profile *profile, uint32_t sample,
			   const struct live_bytes *live_bytes)
{
	int64_t *values = profile->values.items + sample * profile->type_count;

	if (live_bytes->amount.bytes <= 0)
		return;
	values[HEAP_IN_USE_BYTES] += MIN(live_bytes->amount.bytes, (int64_t)MAX_HEAP_AMOUNT);
	values[HEAP_IN_USE_OBJECTS] +=
		MIN(MAX(live_bytes->amount.objects, 0), (int64_t)MAX_HEAP_AMOUNT);
}

static bool has_ended_by(const struct heap_process *process, uint64_t time)
{
	return process->entry.ending && process->entry.ended <= time;
}

/*
 * Whether what a program had at its end counts in the window. The daemon leaves out those that
 * came, succeeded and went within it, since their sum would be more than was ever in use at once.
 */
static bool end_counts(const struct heap *heap, const struct heap_entry *entry)
{
	if (heap->keeps_leaks)
		return entry->ending != ENDING_SILENCE;
	return entry->ending == ENDING_EXIT && (entry->status || entry->started <= heap->closed);
}

static void owner_add(struct window *window, const struct heap_entry *entry, uint64_t resident,
		      uint32_t signal)
{
	vector_push(&window->owners,
		    (struct heap_owner){ .started = entry->started,
					 .resident = resident ?: entry->resident * getpagesize(),
					 .pid = entry->pid,
					 .signal = signal });
}

/* An entry whose stack may be in an earlier window is added when this window is finished. */
static void ended_add(const struct heap *heap, struct window *window,
		      const struct heap_tables *tables, const struct heap_process *process)
{
	size_t limit = heap->maps->variables->heap_status.capacity + MAX_ENDED_ENTRIES;

	if (window->live.count < limit)
		owner_add(window, &process->entry, 0, killer_of(process->entry.status));
	for (size_t i = 0; i < process->entry_count; i++) {
		const struct live_bytes *live_bytes = &tables->live.items[process->first_entry + i];
		const struct live_allocation *allocation =
			allocation_of(&window->allocations, live_bytes);
		bool has_stack = allocation && allocation->key.serial;

		if (!window_admits(window, live_bytes->amount))
			continue;
		if (!has_stack && window->live.count < limit)
			vector_push(&window->live, *live_bytes);
		else if (allocation)
			live_bytes_add(window->profile, allocation->sample, live_bytes);
	}
}

static void live_bytes_append(struct live_bytes_list *live, const struct heap_tables *tables,
			      const struct heap_process *process, uint64_t time)
{
	for (size_t i = 0; i < process->entry_count; i++)
		if (tables->live.items[process->first_entry + i].time <= time)
			vector_push(live, tables->live.items[process->first_entry + i]);
}

/* Makes room in the kernel's table. */
static void heap_periodic(void *state, struct window *open, uint64_t settled)
{
	struct heap *heap = state;
	_cleanup_(heap_tables_deinit) struct heap_tables tables = {};
	_cleanup_(vector_freep) struct live_bytes_list left = {};
	uint64_t endings = heap->maps->variables->heap_status.endings;

	heap_status_report(&heap->maps->variables->heap_status, &heap->told, heap->counters);
	if (endings == heap->endings &&
	    open->allocations.count < 2 * heap->allocations_left + SPARE_ALLOCATIONS)
		return;
	heap_tables_read(heap->maps, &tables);
	vector_sort(&open->allocations, allocation_key_compare);
	vector_foreach(process, &tables.processes) {
		if (!has_ended_by(process, settled)) {
			endings = process->entry.ending ? heap->endings : endings;
			live_bytes_append(&left, &tables, process, UINT64_MAX);
			continue;
		}
		if (end_counts(heap, &process->entry))
			ended_add(heap, open, &tables, process);
		heap_tables_remove(heap->maps, &tables, process);
	}
	vector_foreach(live_bytes, &open->live)
		vector_push(&left, *live_bytes);
	vector_sort(&left, allocation_key_compare);
	allocations_prune(&open->allocations, &left);
	heap->allocations_left = open->allocations.count;
	heap->endings = endings;
}

/* Returns 0 if there is no such line. */
static uint64_t status_number(const char *status, const char *key)
{
	const char *line = strstr(status, key);

	return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

/* The status of a process is read without its mmap lock. */
static void alive_add(const struct heap *heap, struct window *window,
		      const struct heap_tables *tables, const struct heap_process *process,
		      uint64_t time)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/status", process->entry.pid);
	_cleanup_(vector_freep) struct buffer text = {};
	const char *status = io_read_file(path, MAX_STATUS_SIZE, &text) ? "" : buffer_string(&text);
	size_t first = window->live.count;

	live_bytes_append(&window->live, tables, process, time);
	owner_add(window, &process->entry, status_number(status, "\nVmRSS:") * KIB, 0);
	if (status_number(status, "\nSeccomp_filters:") <= process->entry.filters)
		return;
	/* The new filter may refuse the notices of frees. The stacks stay, in case one passes. */
	if (!heap->maps->variables->heap_status.sandboxed)
		heap->maps->variables->heap_status.sandboxed = 1;
	for (size_t i = first; i < window->live.count; i++)
		window->live.items[i].amount = (struct heap_amount){};
}

/* Notes what is in use now. */
static void heap_close(void *state, struct window *window, uint64_t time, bool is_last)
{
	struct heap *heap = state;
	_cleanup_(heap_tables_deinit) struct heap_tables tables = {};

	(void)is_last;
	heap_tables_read(heap->maps, &tables);
	vector_foreach(process, &tables.processes) {
		if (!has_ended_by(process, time)) {
			alive_add(heap, window, &tables, process, time);
			continue;
		}
		if (end_counts(heap, &process->entry)) {
			live_bytes_append(&window->live, &tables, process, time);
			owner_add(window, &process->entry, 0, killer_of(process->entry.status));
		}
		heap_tables_remove(heap->maps, &tables, process);
	}
	heap_status_report(&heap->maps->variables->heap_status, &heap->told, heap->counters);
	vector_sort(&window->live, allocation_key_compare);
	heap->allocations_left = 0;
	heap->closed = time;
}

/* Finishes the window, and adds what was in use when it closed. */
static struct profile *heap_finish(void *state, struct window *window)
{
	struct heap *heap = state;
	_cleanup_(vector_freep) struct heap_owners owners = window->owners;
	struct profile *finished;

	window->owners = (struct heap_owners){};
	finished = carried_finish(&heap->older, window, live_bytes_add);
	heap_samples_finish(finished, &owners);
	return finished;
}

static void *heap_create(const struct kind_context *context)
{
	struct heap *heap = NEW(struct heap);

	*heap = (struct heap){ .maps = context->maps,
			       .counters = context->counters,
			       .keeps_leaks = context->keeps_leaks };
	return heap;
}

static void heap_destroy(void *state)
{
	struct heap *heap = state;

	carried_deinit(&heap->older);
	free(heap);
}

const struct kind_ops heap_ops = {
	.create = heap_create,
	.destroy = heap_destroy,
	.periodic = heap_periodic,
	.close = heap_close,
	.ends_before_close = true,
	.finish = heap_finish,
	.overflow_advice =
		"too many sampled allocations are in use, so some count as [not tracked] or not at all; raise --memory-limit or " HEAP_INTERVAL_VARIABLE,
};
