/*
 * Threads read files ahead, and take turns to add them to one merge. So the result has one order,
 * whatever the number of threads and whichever rollups exist.
 */
#include "daemon/store/history_merge.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "base/lock.h"

/* Adding takes about a quarter of the time, so more threads would only wait. */
#define MAX_THREADS 4
#define THREAD_STACK_SIZE MIB

/* About the memory that reading a file takes, for each of its bytes. */
#define EXPANSION 12

/* A window, or a rollup in the place of several. */
struct piece {
	const struct window_file *windows;
	size_t count;
	const struct rollup_file *rollup; /* or NULL */
};

struct pieces {
	VECTOR_FIELDS(struct piece);
};

struct reading {
	int folder;
	struct rollup_files rollups;	  /* those that may be used */
	const struct window_file *levels; /* the window whose gauges count, or NULL */
	struct merge *merge;
	bool is_base;
	size_t limit;
	struct pieces pieces;

	/* These two belong to the thread whose turn it is, as @merge does. */
	size_t damaged;
	struct pieces substitutes; /* for a rollup that cannot be read, from the last */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t taken, added; /* numbers of pieces */
	size_t memory;	     /* of those between the two */
	int error;
};

/* What has been read of a piece. */
struct content {
	struct profile *profile;
	size_t short_windows;
	int error;
};

static void reading_deinit(struct reading *reading)
{
	vector_free(&reading->rollups);
	vector_free(&reading->pieces);
	vector_free(&reading->substitutes);
}

/* The longest piece at the start of @windows that has at most @count of them. */
static struct piece piece_choose(const struct reading *reading, const struct window_file *windows,
				 size_t count)
{
	const struct rollup_files *rollups = &reading->rollups;
	size_t i =
		windows->sequence ? vector_upper_bound(rollups, first, windows->sequence - 1) : 0;

	/* A rollup has no gauges. */
	if (windows + count - 1 == reading->levels)
		count--;
	for (; i < rollups->count && rollups->items[i].first == windows->sequence; i++) {
		size_t length = rollup_match(&rollups->items[i], windows, count);

		if (length > 1)
			return (struct piece){ .windows = windows,
					       .count = length,
					       .rollup = &rollups->items[i] };
	}
	return (struct piece){ .windows = windows, .count = 1 };
}

/* Appends pieces of at most @longest windows each. */
static void pieces_choose(const struct reading *reading, const struct window_file *windows,
			  size_t count, size_t longest, struct pieces *ret)
{
	for (size_t i = 0; i < count; i += vector_last(ret)->count)
		vector_push(ret, piece_choose(reading, windows + i, MIN(count - i, longest)));
}

static size_t piece_memory(const struct piece *piece)
{
	return EXPANSION * MIN(piece->rollup ? piece->rollup->size : piece->windows->size, GIB);
}

static struct content piece_read(const struct reading *reading, const struct piece *piece)
{
	struct content content = {};

	if (piece->rollup) {
		content.error = rollup_read(reading->folder, piece->rollup, reading->limit,
					    &content.profile, &content.short_windows);
		return content;
	}
	content.error =
		history_read(reading->folder, piece->windows, reading->limit, &content.profile);
	if (!content.error && piece->windows != reading->levels)
		profile_forget_levels(content.profile);
	return content;
}

static void substitutes_push(struct reading *reading, const struct piece *piece)
{
	_cleanup_(vector_freep) struct pieces shorter = {};

	pieces_choose(reading, piece->windows, piece->count, piece->count - 1, &shorter);
	for (size_t i = shorter.count; i--;)
		vector_push(&reading->substitutes, shorter.items[i]);
}

/* Takes @content. */
static int content_add(struct reading *reading, const struct piece *piece, struct content content)
{
	_cleanup_(profile_destroyp) struct profile *profile = content.profile;
	struct merge *merge = reading->merge;
	size_t inputs = merge->inputs, short_inputs = merge->short_inputs;
	int err = content.error;

	if (err && piece->rollup) {
		substitutes_push(reading, piece);
		return 0;
	}
	/* The daemon may have removed the window since it was listed. */
	if (err && err != -EACCES && err != -EFBIG) {
		reading->damaged += err != -ENOENT;
		return 0;
	}
	err = err ?: merge_add(merge, profile, reading->is_base);
	if (piece->rollup) {
		merge->inputs = inputs + piece->count;
		merge->short_inputs = short_inputs + MIN(content.short_windows, piece->count);
	}
	return err;
}

static int piece_add(struct reading *reading, const struct piece *piece, struct content content)
{
	int err = content_add(reading, piece, content);

	while (!err && reading->substitutes.count) {
		struct piece next = reading->substitutes.items[--reading->substitutes.count];

		err = content_add(reading, &next, piece_read(reading, &next));
	}
	return err;
}

/* Waits until the next piece fits into memory. Returns NULL at the end. */
static const struct piece *piece_take(struct reading *reading)
{
	LOCK_SCOPE(&reading->lock);
	while (!reading->error && reading->taken < reading->pieces.count) {
		const struct piece *piece = &reading->pieces.items[reading->taken];

		if (reading->taken == reading->added ||
		    reading->memory + piece_memory(piece) <= reading->limit) {
			reading->memory += piece_memory(piece);
			reading->taken++;
			return piece;
		}
		pthread_cond_wait(&reading->changed, &reading->lock);
	}
	return NULL;
}

/* Returns the error of an earlier piece, or 0. */
static int turn_await(struct reading *reading, const struct piece *piece)
{
	LOCK_SCOPE(&reading->lock);
	while (reading->pieces.items + reading->added != piece)
		pthread_cond_wait(&reading->changed, &reading->lock);
	return reading->error;
}

static void turn_end(struct reading *reading, const struct piece *piece, int err)
{
	LOCK_SCOPE(&reading->lock);
	reading->error = err;
	reading->memory -= piece_memory(piece);
	reading->added++;
	pthread_cond_broadcast(&reading->changed);
}

static void *pieces_read(void *context)
{
	struct reading *reading = context;

	for (const struct piece *piece; (piece = piece_take(reading));) {
		struct content content = piece_read(reading, piece);
		int err = turn_await(reading, piece);

		if (err)
			profile_destroy(content.profile);
		turn_end(reading, piece, err ?: piece_add(reading, piece, content));
	}
	return NULL;
}

static int reading_run(struct reading *reading, const struct window_files *files, size_t wanted)
{
	pthread_t threads[MAX_THREADS];
	pthread_attr_t attributes;
	size_t started = 0;

	if (!files->count)
		return 0;
	reading->limit = reading->merge->settings.limit;
	pthread_mutex_init(&reading->lock, NULL);
	pthread_cond_init(&reading->changed, NULL);
	if (rollup_serves(&reading->merge->settings, files->items[0].kind))
		rollup_list(reading->folder, &reading->rollups);
	pieces_choose(reading, files->items, files->count, files->count, &reading->pieces);

	/* A stack counts against the limit on a process's data. */
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	while (started + 1 < MIN(wanted, reading->pieces.count) &&
	       pthread_create(&threads[started], &attributes, pieces_read, reading) == 0)
		started++;
	pthread_attr_destroy(&attributes);
	pieces_read(reading);
	while (started)
		pthread_join(threads[--started], NULL);
	return reading->error;
}

static size_t thread_count(void)
{
	cpu_set_t allowed;

	return sched_getaffinity(0, sizeof(allowed), &allowed) ?
		       MAX_THREADS :
		       MIN(CPU_COUNT(&allowed), MAX_THREADS);
}

int history_merge(int folder, const struct window_files *files, struct merge *merge, bool is_base,
		  size_t *damaged)
{
	_cleanup_(reading_deinit) struct reading reading = { .folder = folder,
							     .merge = merge,
							     .is_base = is_base };
	int err;

	if (files->count && kinds[files->items[0].kind].is_level)
		reading.levels = vector_last(files);
	err = reading_run(&reading, files, thread_count());
	*damaged += reading.damaged;
	return err;
}

int history_roll_up(int folder, const struct rollup_file *rollup, size_t limit, struct buffer *ret)
{
	_cleanup_(merge_deinit) struct merge merge = { .settings = rollup_settings(rollup->kind,
										   limit) };
	_cleanup_(reading_deinit) struct reading reading = { .folder = folder, .merge = &merge };
	_cleanup_(vector_freep) struct window_files files = {};
	int err;

	folder_list_run(folder, rollup->kind, rollup->first, rollup->last, &files);
	vector_sort(&files, window_file_compare);
	if (!rollup_match(rollup, files.items, files.count))
		return -ENOENT;
	err = reading_run(&reading, &files, 1);
	if (err)
		return err;
	if (merge.inputs != files.count)
		return reading.damaged ? -EBADMSG : -ENOENT;
	if (merge.lost_types)
		return -EDOM;
	*ret = rollup_encode(rollup, &merge);
	return 0;
}
