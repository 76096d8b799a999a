#include "daemon/store/rollup_index.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARTIAL_ROLLUP ".rollup.partial"

void rollup_index_deinit(struct rollup_index *index)
{
	vector_free(&index->files);
}

bool rollup_is_current(const struct rollup_file *rollup, const struct window_files *windows)
{
	_cleanup_(vector_freep) struct window_files own = {};

	for (size_t i = rollup->first ? vector_upper_bound(windows, sequence, rollup->first - 1) :
					0;
	     i < windows->count && windows->items[i].sequence <= rollup->last; i++)
		if (windows->items[i].kind == rollup->kind)
			vector_push(&own, windows->items[i]);
	return rollup_match(rollup, own.items, own.count);
}

/* An older release removes windows, and leaves their rollups behind. */
struct rollup_index rollup_index_load(int folder, const struct window_files *windows)
{
	_cleanup_(vector_freep) struct rollup_files found = {};
	struct rollup_index index = {};

	unlinkat(folder, PARTIAL_ROLLUP, 0);
	rollup_list(folder, &found);
	vector_foreach(rollup, &found) {
		if (!rollup->size || !rollup_is_current(rollup, windows)) {
			unlinkat(folder, rollup_file_name(rollup).text, 0);
			continue;
		}
		vector_push(&index.files, *rollup);
		index.bytes += folder_usage(rollup->size);
	}
	return index;
}

void rollup_index_add(struct rollup_index *index, struct rollup_file rollup)
{
	vector_push(&index->files, rollup);
	vector_sort(&index->files, rollup_compare);
	index->bytes += folder_usage(rollup.size);
}

static void rollup_drop(struct rollup_index *index, size_t place, struct rollup_files *dropped)
{
	const struct rollup_file *rollup = &index->files.items[place];

	index->bytes -= folder_usage(rollup->size);
	if (rollup->size)
		vector_push(dropped, *rollup);
	vector_remove(&index->files, place, 1);
}

void rollup_index_drop_first(struct rollup_index *index, struct rollup_files *dropped)
{
	rollup_drop(index, 0, dropped);
}

void rollup_index_drop_covering(struct rollup_index *index, const struct window_file *window,
				struct rollup_files *dropped)
{
	for (size_t i = vector_upper_bound(&index->files, first, window->sequence); i--;)
		if (index->files.items[i].kind == window->kind &&
		    index->files.items[i].last >= window->sequence)
			rollup_drop(index, i, dropped);
}

void rollup_files_remove(int folder, const struct rollup_files *rollups)
{
	vector_foreach(rollup, rollups)
		unlinkat(folder, rollup_file_name(rollup).text, 0);
}

int rollup_file_begin(int folder)
{
	return folder_create(folder, PARTIAL_ROLLUP);
}

enum rollup_result rollup_file_end(int folder, struct rollup_file *rollup,
				   enum rollup_result result)
{
	struct stat status = {};

	if (result == ROLLUP_MADE &&
	    (fstatat(folder, PARTIAL_ROLLUP, &status, AT_SYMLINK_NOFOLLOW) ||
	     renameat(folder, PARTIAL_ROLLUP, folder, rollup_file_name(rollup).text)))
		result = ROLLUP_POSTPONED;
	if (result != ROLLUP_MADE)
		unlinkat(folder, PARTIAL_ROLLUP, 0);
	rollup->size = status.st_size;
	return result;
}
