#include "daemon/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "daemon/common/log.h"
#include "daemon/store/history.h"
#include "proto/formats/read.h"

#define MAX_POSITION_SIZE (16 * MIB)

struct entry {
	struct window_file file;
	int64_t ended;
	uint8_t *bytes;	   /* the content, until it is on disk */
	bool is_inherited; /* it was in the folder when that was claimed */
};

/* Files to remove once the lock is released. */
struct dropped {
	struct window_files windows;
	struct rollup_files rollups;
};

struct fresh_window {
	uint64_t sequence;
	struct profile *profile; /* or NULL */
};

struct store {
	char *state_dir;
	uint64_t next;
	int lock_fd;
	struct log_gate write_gate;
	bool has_logged_error;
	bool has_warned_of_room; /* that warning has closed the gate for the next error */
	struct log_gate position_gate;
	_Atomic uint64_t protected;

	/* Its holder alone changes folder, entries, rollups and report, and reads them unlocked. */
	pthread_mutex_t writer;

	pthread_mutex_t lock;
	int folder;
	VECTOR(struct entry) entries;
	struct fresh_window fresh[KIND_COUNT];
	struct rollup_index rollups;
	struct store_report report; /* its bytes are without the rollups */
	uint64_t published; /* windows from this sequence on are being written, and not listed */
	struct retention retention;
	struct position position;
	bool has_position;
};

struct store *store_create(const char *state_dir, struct retention retention)
{
	struct store *store = NEW(struct store);

	store->state_dir = state_dir ? xstrdup(state_dir) : NULL;
	store->folder = store->lock_fd = -1;
	store->protected = UINT64_MAX;
	store->retention = retention;
	pthread_mutex_init(&store->writer, NULL);
	pthread_mutex_init(&store->lock, NULL);
	return store;
}

void store_destroy(struct store *store)
{
	if (!store)
		return;
	vector_foreach(entry, &store->entries)
		free(entry->bytes);
	vector_free(&store->entries);
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		profile_destroy(store->fresh[kind].profile);
	rollup_index_deinit(&store->rollups);
	position_deinit(&store->position);
	closep(&store->folder);
	closep(&store->lock_fd);
	free(store->state_dir);
	free(store);
}

static uint64_t disk_bytes(const struct store *store)
{
	return store->report.bytes + store->rollups.bytes;
}

/* @sign is 1 or -1. */
static void entry_count(struct store *store, const struct entry *entry, int sign)
{
	struct store_report *report = &store->report;

	if (entry->bytes) {
		report->windows_in_memory += sign;
		report->bytes_in_memory += sign * (entry->file.size + sizeof(*entry));
	} else {
		report->windows += sign;
		report->bytes += sign * folder_usage(entry->file.size);
	}
}

static int entry_compare(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->file.sequence,
		       ((const struct entry *)b)->file.sequence);
}

/* Replaces the entries that are on disk with @files. */
static void entries_inherit(struct store *store, const struct window_files *files)
{
	uint64_t real = clock_read(CLOCK_REALTIME), boot = clock_read(CLOCK_BOOTTIME);
	size_t kept = 0;

	vector_foreach(entry, &store->entries)
		if (entry->bytes)
			store->entries.items[kept++] = *entry;
	store->entries.count = kept;
	store->report.windows = store->report.bytes = 0;
	vector_foreach(file, files) {
		uint64_t age = real - MIN(real, file->time + file->duration);

		vector_push(&store->entries, (struct entry){ .file = *file,
							     .ended = (int64_t)(boot - age),
							     .is_inherited = true });
		entry_count(store, vector_last(&store->entries), 1);
		store->next = MAX(store->next, file->sequence + 1);
	}
	vector_sort(&store->entries, entry_compare);
}

static struct position position_load(const struct store *store, int folder)
{
	_cleanup_(vector_freep) struct buffer text = {};
	int err = folder_read(folder, HISTORY_POSITION, MAX_POSITION_SIZE, &text);
	struct position position = {};

	if (err != -ENOENT && (err || !position_parse(buffer_string(&text), &position)))
		log_line("%s/" HISTORY_FOLDER "/" HISTORY_POSITION
			 " is damaged, so recent windows are sent again",
			 store->state_dir);
	return position;
}

static int folder_attach(struct store *store)
{
	_cleanup_(vector_freep) struct window_files files = {};
	struct rollup_index rollups;
	struct position position;
	int folder;

	closep(&store->lock_fd);
	folder = folder_claim(store->state_dir, &store->lock_fd);
	if (folder < 0)
		return folder;
	folder_list(folder, &files);
	vector_sort(&files, window_file_compare);
	rollups = rollup_index_load(folder, &files);
	position = position_load(store, folder);

	pthread_mutex_lock(&store->lock);
	closep(&store->folder);
	store->folder = folder;
	entries_inherit(store, &files);
	rollup_index_deinit(&store->rollups);
	store->rollups = rollups;
	store->next = MAX(store->next, position.next) ?: 1;
	position_deinit(&store->position);
	store->position = position;
	store->has_position = true;
	store->report.claims++;
	pthread_mutex_unlock(&store->lock);
	return 0;
}

char *store_explain(const char *state_dir, int err)
{
	const char *cause = error_text(err),
		   *fix = "give --state-dir a folder that this user can write to";

	if (err == -EBUSY) {
		cause = "another lsprofd is using it";
		fix = "stop that one, or give this one another --state-dir";
	} else if (err == -EPROTO) {
		cause = "its format is not version 1";
		fix = "upgrade lsprofd, or move the folder away";
	} else if (err == -EPERM) {
		cause = "it is another user's, or others may write to it";
		fix = "run as its owner, or give another --state-dir";
	} else if (err == -ENOSPC || err == -EDQUOT) {
		fix = "free some space";
	}
	return xasprintf("cannot keep history in %s/" HISTORY_FOLDER ": %s; %s", state_dir, cause,
			 fix);
}

static void error_note(struct store *store, int err)
{
	if (err && log_gate_opens(&store->write_gate, "")) {
		_cleanup_(freep) char *text = store_explain(store->state_dir, err);

		log_line("%s. Meanwhile, the newest windows stay in memory", text);
		store->has_logged_error = true;
	} else if (err && store->has_warned_of_room) {
		store->has_warned_of_room = false;
		store->has_logged_error = true;
	} else if (!err && store->has_logged_error) {
		log_info("history is being written again");
		store->has_logged_error = false;
	}
	LOCK_SCOPE(&store->lock);
	store->report.error = err;
}

int store_claim(struct store *store)
{
	LOCK_SCOPE(&store->writer);
	int err = folder_attach(store);

	pthread_mutex_lock(&store->lock);
	store->report.error = err;
	pthread_mutex_unlock(&store->lock);
	return err;
}

void store_set_retention(struct store *store, struct retention retention)
{
	LOCK_SCOPE(&store->lock);
	store->retention = retention;
}

static void entry_drop(struct store *store, const struct entry *entry, struct dropped *dropped)
{
	const struct window_file *file = &entry->file;

	entry_count(store, entry, -1);
	store->report.never_written += entry->bytes != NULL;
	if (entry->bytes) {
		free(entry->bytes);
		return;
	}
	vector_push(&dropped->windows, *file);
	rollup_index_drop_covering(&store->rollups, file, &dropped->rollups);
}

/* Drops what is past the caps, and @extra more bytes of what is not protected. */
static void entries_trim(struct store *store, uint64_t extra, uint64_t boot_now,
			 struct dropped *dropped)
{
	int64_t too_old;
	const struct store_report *report = &store->report;
	uint64_t wanted;
	size_t kept = 0;

	LOCK_SCOPE(&store->lock);
	too_old = (int64_t)boot_now - (int64_t)store->retention.age;
	wanted = disk_bytes(store) - MIN(disk_bytes(store), extra);
	vector_foreach(entry, &store->entries) {
		bool is_over;

		/* No window that waits for the backend makes way for a rollup. */
		while (entry->file.sequence >= store->protected && store->rollups.files.count &&
		       disk_bytes(store) > MIN(wanted, store->retention.size))
			rollup_index_drop_first(&store->rollups, &dropped->rollups);
		is_over = entry->bytes ? report->bytes_in_memory > store->retention.memory :
					 disk_bytes(store) > store->retention.size ||
						 report->windows > STORE_MAX_WINDOWS ||
						 (disk_bytes(store) > wanted &&
						  entry->file.sequence < store->protected);

		if (entry != vector_last(&store->entries) && (is_over || entry->ended < too_old))
			entry_drop(store, entry, dropped);
		else
			store->entries.items[kept++] = *entry;
	}
	store->entries.count = kept;
}

static void trim(struct store *store, uint64_t extra, uint64_t boot_now)
{
	struct dropped dropped = {};

	entries_trim(store, extra, boot_now, &dropped);
	/* Rollups go first, so that a crash leaves no copy of a window that has gone. */
	rollup_files_remove(store->folder, &dropped.rollups);
	vector_foreach(file, &dropped.windows)
		unlinkat(store->folder, window_file_name(file).text, 0);
	vector_free(&dropped.rollups);
	vector_free(&dropped.windows);
}

static int entry_write(struct store *store, struct entry *entry)
{
	int err =
		folder_write(store->folder, window_file_name(&entry->file).text,
			     &(struct buffer){ .items = entry->bytes, .count = entry->file.size });

	if (err)
		return err;
	LOCK_SCOPE(&store->lock);
	entry_count(store, entry, -1);
	free(TAKE_PTR(entry->bytes));
	entry_count(store, entry, 1);
	return 0;
}

static bool folder_is_gone(const struct store *store)
{
	struct stat status;

	return store->lock_fd < 0 || fstat(store->lock_fd, &status) || !status.st_nlink;
}

/* On a disk that is all but full, a new window takes the place of old ones. */
static bool room_make(struct store *store, uint64_t needed, uint64_t boot_now)
{
	uint64_t before = disk_bytes(store);

	if (io_disk_has_room(store->folder, 1, needed))
		return true;
	trim(store, needed, boot_now);
	if (before - disk_bytes(store) < needed)
		return false;
	if (!log_gate_opens(&store->write_gate, ""))
		return true;
	log_line(
		"cannot keep more history in %s: its disk is all but full; free some space. Meanwhile, new windows replace the oldest",
		store->state_dir);
	store->has_warned_of_room = true;
	return true;
}

/* The oldest goes first, so that the disk has no gap. */
static struct entry *unwritten_find(const struct store *store)
{
	vector_foreach(entry, &store->entries)
		if (entry->bytes)
			return entry;
	return NULL;
}

static int memory_flush(struct store *store, uint64_t boot_now)
{
	int err = folder_is_gone(store) ? folder_attach(store) : 0;

	/* Making room moves the entries. */
	for (struct entry *entry; !err && (entry = unwritten_find(store));)
		err = room_make(store, folder_usage(entry->file.size), boot_now) &&
				      (entry = unwritten_find(store)) ?
			      entry_write(store, entry) :
			      -ENOSPC;
	return err;
}

/* @fresh is @profile, or NULL. */
static void window_append(struct store *store, const struct profile *profile, struct profile *fresh,
			  uint64_t boot_now)
{
	struct buffer bytes = history_encode(profile);
	uint64_t real = clock_read(CLOCK_REALTIME);
	struct entry entry = { .file = { .time = profile->time / MILLISECOND * MILLISECOND,
					 .duration = profile->duration / MILLISECOND * MILLISECOND,
					 .size = bytes.count,
					 .kind = profile_kind(profile) },
			       .ended = (int64_t)boot_now,
			       .bytes = bytes.items };

	LOCK_SCOPE(&store->writer);
	/* A folder that opens only later may hold windows, and new ones must sort after those. */
	store->next = store->next ?: real / MILLISECOND + 1;
	entry.file.sequence = store->next++;
	pthread_mutex_lock(&store->lock);
	vector_push(&store->entries, entry);
	entry_count(store, &entry, 1);
	pthread_mutex_unlock(&store->lock);

	if (store->state_dir)
		error_note(store, memory_flush(store, boot_now));
	trim(store, 0, boot_now);
	pthread_mutex_lock(&store->lock);
	store->published = store->next;
	store->report.appended++;
	profile_destroy(store->fresh[entry.file.kind].profile);
	store->fresh[entry.file.kind] = (struct fresh_window){ entry.file.sequence, fresh };
	pthread_mutex_unlock(&store->lock);
}

void store_append_at(struct store *store, const struct profile *profile, uint64_t boot_now)
{
	window_append(store, profile, NULL, boot_now);
}

void store_append_fresh(struct store *store, struct profile *profile)
{
	bool is_pushed = store->protected != UINT64_MAX;

	window_append(store, profile, is_pushed ? profile : NULL, clock_read(CLOCK_BOOTTIME));
	if (!is_pushed)
		profile_destroy(profile);
}

void store_append(struct store *store, const struct profile *profile)
{
	store_append_at(store, profile, clock_read(CLOCK_BOOTTIME));
}

void store_list(struct store *store, uint64_t sequence, struct stored_windows *ret)
{
	LOCK_SCOPE(&store->lock);
	for (size_t i = sequence ?
				vector_upper_bound(&store->entries, file.sequence, sequence - 1) :
				0;
	     i < store->entries.count; i++) {
		const struct entry *entry = &store->entries.items[i];

		if (entry->is_inherited || entry->file.sequence < store->published)
			vector_push(ret,
				    (struct stored_window){ .sequence = entry->file.sequence,
							    .ended = entry->ended,
							    .middle = entry->file.time +
								      entry->file.duration / 2,
							    .is_inherited = entry->is_inherited,
							    .kind = entry->file.kind });
	}
}

uint64_t store_first(struct store *store)
{
	LOCK_SCOPE(&store->lock);
	return store->entries.count ? store->entries.items[0].file.sequence : UINT64_MAX;
}

/* Copies a window that is in memory, or else gives the name of its file. */
static bool entry_find(struct store *store, uint64_t sequence, struct buffer *bytes,
		       struct window_name *name)
{
	const struct entry *entry;
	size_t count;

	LOCK_SCOPE(&store->lock);
	count = vector_upper_bound(&store->entries, file.sequence, sequence);
	entry = count ? &store->entries.items[count - 1] : NULL;
	if (!entry || entry->file.sequence != sequence)
		return false;
	if (entry->bytes)
		buffer_append(bytes, entry->bytes, entry->file.size);
	*name = window_file_name(&entry->file);
	return true;
}

static bool fresh_take(struct store *store, uint64_t sequence, struct profile **ret)
{
	LOCK_SCOPE(&store->lock);
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		if (store->fresh[kind].profile && store->fresh[kind].sequence == sequence) {
			*ret = TAKE_PTR(store->fresh[kind].profile);
			return true;
		}
	}
	return false;
}

int store_read(struct store *store, uint64_t sequence, size_t limit, struct profile **ret)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	_cleanup_(closep) int folder = -1;
	struct window_name name;
	int err = 0;

	if (fresh_take(store, sequence, ret))
		return 0;
	if (!entry_find(store, sequence, &bytes, &name))
		return -ENOENT;
	if (!bytes.count) {
		folder = store_open_folder(store);
		err = folder < 0 ? -EMFILE : folder_read(folder, name.text, limit, &bytes);
	}
	return err ?: pprof_read(&bytes, limit, ret);
}

bool store_take_position(struct store *store, struct position *ret)
{
	LOCK_SCOPE(&store->lock);
	if (!store->has_position)
		return false;
	*ret = store->position;
	store->position = (struct position){};
	store->has_position = false;
	return true;
}

void store_save_position(struct store *store, const struct position *position)
{
	_cleanup_(vector_freep) struct buffer text = {};
	_cleanup_(closep) int folder = store_open_folder(store);
	int err;

	if (folder < 0)
		return;
	position_format(position, &text);
	err = folder_update(folder, HISTORY_POSITION, &text);
	/* The next window meets those faults too, and says so. */
	if (err && err != -ENOENT && !io_disk_is_unwritable(err) &&
	    log_gate_opens(&store->position_gate, ""))
		log_line(
			"cannot save how far delivery has come: %s; a restart would send some windows again",
			error_text(err));
}

void store_protect(struct store *store, uint64_t sequence)
{
	store->protected = sequence;
}

void store_list_files(struct store *store, enum kind kind, struct window_files *windows,
		      struct rollup_files *rollups)
{
	LOCK_SCOPE(&store->lock);
	vector_foreach(entry, &store->entries)
		if (!entry->bytes && entry->file.kind == kind)
			vector_push(windows, entry->file);
	vector_foreach(rollup, &store->rollups.files)
		if (rollup->kind == kind)
			vector_push(rollups, *rollup);
}

/* While the oldest window waits for the backend, a rollup near the cap would soon be dropped. */
static bool is_backed_up(struct store *store)
{
	LOCK_SCOPE(&store->lock);
	return store->entries.items[0].file.sequence >= store->protected &&
	       disk_bytes(store) > store->retention.size / 4 * 3;
}

/* Whether exactly the windows of @rollup are on disk. */
static bool has_windows_of(const struct store *store, const struct rollup_file *rollup)
{
	_cleanup_(vector_freep) struct window_files windows = {};

	for (size_t i = vector_upper_bound(&store->entries, file.sequence, rollup->last);
	     i-- && store->entries.items[i].file.sequence >= rollup->first;)
		if (!store->entries.items[i].bytes)
			vector_push(&windows, store->entries.items[i].file);
	vector_sort(&windows, window_file_compare);
	return rollup_is_current(rollup, &windows);
}

int store_begin_rollup(struct store *store, const struct rollup_file *rollup)
{
	LOCK_SCOPE(&store->writer);
	if (!has_windows_of(store, rollup))
		return -ESTALE;
	if (is_backed_up(store) || !io_disk_has_room(store->folder, 2, rollup->size))
		return -ENOSPC;
	return rollup_file_begin(store->folder);
}

void store_end_rollup(struct store *store, const struct rollup_file *rollup,
		      enum rollup_result result)
{
	struct rollup_file made = *rollup;

	LOCK_SCOPE(&store->writer);
	if (!has_windows_of(store, rollup))
		result = ROLLUP_POSTPONED;
	if (rollup_file_end(store->folder, &made, result) == ROLLUP_POSTPONED)
		return;
	pthread_mutex_lock(&store->lock);
	rollup_index_add(&store->rollups, made);
	pthread_mutex_unlock(&store->lock);
	trim(store, 0, clock_read(CLOCK_BOOTTIME));
}

int store_open_folder(struct store *store)
{
	LOCK_SCOPE(&store->lock);
	return store->folder < 0 ? -1 : fcntl(store->folder, F_DUPFD_CLOEXEC, 0);
}

struct store_report store_report(struct store *store)
{
	struct store_report report;

	LOCK_SCOPE(&store->lock);
	report = store->report;
	report.bytes = disk_bytes(store);
	for (size_t i = 0; i < store->entries.count && !report.oldest; i++)
		if (!store->entries.items[i].bytes)
			report.oldest = store->entries.items[i].file.time;
	return report;
}
