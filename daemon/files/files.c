#include "daemon/files/files.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/log.h"
#include "symbolize/helper/proc_maps.h"
#include "symbolize/helper/reader.h"

#define READER_THREADS 2
#define NAMING_THREADS (MAX_DWARF_JOBS + 1)
#define MAX_OPEN_FILES 1024

/* For the daemon's own use: its maps, its helpers' sockets and up to 32 connections to a backend.
 */
#define RESERVED_DESCRIPTORS 128
#define SPARE_DESCRIPTORS 16 /* of those, for better names */

/* Files that no process maps are kept, since short commands run again. */
#define MAX_UNMAPPED_FILES 1024
#define UNMAPPED_FILE_LIFE (15 * MINUTE)

#define MAX_SLOW_DEVICES 64
#define SLOW_DEVICE_PAUSE (15 * SECOND)
#define MAX_SLOW_DEVICE_DOUBLINGS 2

#define FIRST_READER_PAUSE (250 * MILLISECOND)
#define LONGEST_READER_PAUSE (10 * MINUTE)
#define LONGEST_COSTLY_PAUSE (24 * HOUR)
#define LONGEST_CROWDED_PAUSE (15 * SECOND)

#define REPORTS_PER_MINUTE 10

/* A twentieth of the time may go into reloading, and this much at once. */
#define MAX_RELOAD_CREDIT ((int64_t)(5 * SECOND))

struct close_job {
	struct job job;
	int fd;
};

static void close_run(struct job *job)
{
	close(((struct close_job *)job)->fd);
}

static void close_finish(struct job *job)
{
	free(job);
}

/* The last close of a deleted file, or of a lazily unmounted file system, does the deleting. */
void files_close_fd(struct files *files, int *fd)
{
	struct close_job *job;

	if (*fd < 0)
		return;
	files->open_count--;
	if (!files->opening) {
		closep(fd);
		return;
	}
	job = NEW(struct close_job);
	*job = (struct close_job){ { NULL, close_run, close_finish }, take_fd(fd) };
	worker_submit(files->opening, &job->job);
}

void files_close(struct files *files, struct file *file)
{
	struct debug_choice *choice = &file->debug.choice;

	file->debug.needs_reopening |= choice->debug.fd >= 0 || choice->shared.fd >= 0;
	files_close_fd(files, &file->fd);
	files_close_fd(files, &choice->debug.fd);
	files_close_fd(files, &choice->shared.fd);
}

static void file_free(struct files *files, struct file *file)
{
	arena_release(&files->arena, &file->table);
	file_forget_names(file);
	vector_free(&file->functions);
	debug_choice_deinit(&file->debug.choice);
	vector_free(&file->debug.verdicts);
	closep(&file->fd);
	free(file->path);
	free(file);
}

int vdso_open(struct file_id *id)
{
	_cleanup_(fclosep) FILE *maps = fopen("/proc/self/maps", "re");
	_cleanup_(closep) int fd = memfd_create("vdso", MFD_CLOEXEC);
	char line[PATH_MAX + 128];
	struct map_entry entry;

	while (maps && fd >= 0 && fgets(line, sizeof(line), maps))
		if (map_entry_parse(line, &entry) && entry.start == getauxval(AT_SYSINFO_EHDR))
			return io_write_all(fd, (const void *)entry.start, entry.end - entry.start) ?:
				       file_id_read(fd, id, NULL) ?:
								    take_fd(&fd);
	return -ENOENT;
}

static void vdso_add(struct files *files)
{
	struct file_id id;
	int fd = vdso_open(&id);

	if (fd < 0)
		return;
	files->vdso = file_hold(files_add(files, &id, "[vdso]"));
	files_adopt_fd(files, files->vdso, fd, false);
}

static size_t descriptors_available(void)
{
	size_t reserved = RESERVED_DESCRIPTORS + sysconf(_SC_NPROCESSORS_CONF);
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	/* Beside these there are connections, and for a moment of a reload a second profiler. */
	limit.rlim_cur = MIN(limit.rlim_max, 3 * (reserved + MAX_OPEN_FILES));
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur > reserved + 8 ? MIN(limit.rlim_cur - reserved, MAX_OPEN_FILES) : 8;
}

static int downloads_prepare(struct files *files, int notify_fd)
{
	const struct name_settings *settings = files->settings;

	files->debug_places.folders = settings->debug_folders;
	if (!settings->debuginfod_urls.count || !settings->cache)
		return 0;
	files->debuginfod.urls = settings->debuginfod_urls;
	files->debuginfod.cache = settings->cache;
	files->debug_places.downloads = settings->cache->path;
	return worker_create("lsprofd-fetch", 1, notify_fd, &files->downloading);
}

int files_init(struct files *files, uint64_t helper_memory_limit, int notify_fd)
{
	int err;

	files->by_id = HASHMAP_INIT(struct file_id);
	files->serials = FIRST_FILE_SERIAL;
	files->opener = files->finder = files->peeker = (struct opener){ .helper = &files->helper };
	files->open_limit = descriptors_available();
	files->reload_credit = MAX_RELOAD_CREDIT;
	files->reports_left = REPORTS_PER_MINUTE;
	files->tended_at = files->surprised_at = clock_now();
	vdso_add(files);
	err = helper_start(&files->helper, helper_memory_limit);
	err = mount_users_init(&files->mount_users) ?: err;
	err = err ?: worker_create("lsprofd-open", 1, notify_fd, &files->opening);
	err = err ?: worker_create("lsprofd-read", READER_THREADS, notify_fd, &files->reading);
	err = err ?: worker_create("lsprofd-name", NAMING_THREADS, notify_fd, &files->naming);
	err = err ?: worker_create("lsprofd-peek", 1, notify_fd, &files->peeking);
	err = err ?: worker_create("lsprofd-find", 1, notify_fd, &files->searching);
	return err ?: downloads_prepare(files, notify_fd);
}

void files_cancel_jobs(struct files *files)
{
	files->helper.deadline = 0;
	files->debuginfod.is_stopping = true;
	worker_destroy(TAKE_PTR(files->downloading));
	worker_destroy(TAKE_PTR(files->searching));
	worker_destroy(TAKE_PTR(files->peeking));
	worker_destroy(TAKE_PTR(files->naming));
	worker_destroy(TAKE_PTR(files->reading));
	worker_destroy(TAKE_PTR(files->opening));
}

void files_deinit(struct files *files)
{
	struct file *file;

	if (!files->opener.helper)
		return;
	opener_close(&files->opener);
	opener_close(&files->finder);
	opener_close(&files->peeker);
	helper_stop(&files->helper);
	mount_users_deinit(files);
	hashmap_foreach(file, &files->by_id)
		file_free(files, file);
	hashmap_deinit(&files->by_id);
	arena_deinit(&files->arena);
	vector_free(&files->slow_devices);
}

size_t files_finish_jobs(struct files *files)
{
	struct worker *workers[] = { files->opening,   files->reading,	   files->naming,
				     files->searching, files->downloading, files->peeking };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		count += workers[i] ? worker_finish(workers[i]) : 0;
	return count;
}

void files_adopt_fd(struct files *files, struct file *file, int fd, bool pins_mount)
{
	if (file->fd >= 0) {
		close(fd);
		return;
	}
	file->fd = fd;
	files->open_count++;
	if (pins_mount)
		mount_users_add_file(files, file);
}

struct file *files_add(struct files *files, const struct file_id *id, const char *path)
{
	struct file *file = hashmap_get(&files->by_id, id);

	if (!file) {
		file = NEW(struct file);
		*file = (struct file){ .id = *id,
				       .serial = files->serials++,
				       .path = xstrdup(path),
				       .fd = -1,
				       .debug.choice = DEBUG_CHOICE_INIT };
		hashmap_put(&files->by_id, file);
	}
	file->last_used = clock_now();
	return file_ref(file);
}

void files_close_idle(struct files *files, uint64_t time)
{
	struct file *file;

	hashmap_foreach(file, &files->by_id)
		if (!file->holds && file->last_used <= time)
			files_close(files, file);
}

bool files_can_open(struct files *files)
{
	return files->open_count < files->open_limit;
}

bool files_can_spare(const struct files *files)
{
	return files->open_count < files->open_limit + SPARE_DESCRIPTORS;
}

static int age_compare(const void *a, const void *b)
{
	return COMPARE((*(struct file *const *)a)->last_used,
		       (*(struct file *const *)b)->last_used);
}

void files_by_age(const struct files *files, struct file_vector *ret)
{
	struct file *file;

	hashmap_foreach(file, &files->by_id)
		vector_push(ret, file);
	vector_sort(ret, age_compare);
}

static size_t name_memory_of(const struct file *file)
{
	return name_list_memory(&file->names) + name_list_memory(&file->lesser_names) +
	       file->functions.count * vector_item_size(&file->functions);
}

/* The functions go only if they alone are too many, since no cache on disk has them. */
static void names_fit(struct file *file, size_t room)
{
	if (name_memory_of(file) > room)
		file_forget_names(file);
	if (name_memory_of(file) > room && !file->name_jobs) {
		vector_free(&file->functions);
		file->has_functions = false;
	}
}

void files_tend(struct files *files)
{
	_cleanup_(vector_freep) struct file_vector all = {};
	size_t unmapped = 0, name_memory = 0;
	uint64_t now = clock_now();

	if (now / MINUTE != files->tended_at / MINUTE)
		files->reports_left = REPORTS_PER_MINUTE;
	files->reload_credit += (int64_t)(now - files->tended_at) / 20;
	files->reload_credit = MIN(files->reload_credit, MAX_RELOAD_CREDIT);
	files->tended_at = now;

	files_by_age(files, &all);
	for (size_t i = all.count; i--;) {
		struct file *file = all.items[i];

		if (!file->references && (++unmapped > MAX_UNMAPPED_FILES ||
					  now - file->last_used > UNMAPPED_FILE_LIFE)) {
			files_close(files, file);
			file_free(files, hashmap_remove(&files->by_id, &file->id));
			continue;
		}
		names_fit(file, files->budget->names - MIN(files->budget->names, name_memory));
		name_memory += name_memory_of(file);
	}
}

static struct slow_device *slow_device_find(const struct files *files, uint64_t device)
{
	vector_foreach(slow, &files->slow_devices)
		if (slow->device == device)
			return slow;
	return NULL;
}

/* One timeout may be a disk that was spinning up, so it takes two. */
void files_note_result(struct files *files, uint64_t device, int err)
{
	struct slow_device *slow = slow_device_find(files, device);

	if (err != -ETIMEDOUT) {
		if (slow && !err && clock_now() > slow->avoid_until + SLOW_DEVICE_PAUSE)
			*slow = files->slow_devices.items[--files->slow_devices.count];
		return;
	}
	if (slow) {
		slow->timeouts++;
		slow->avoid_until =
			clock_now() +
			(SLOW_DEVICE_PAUSE << MIN(slow->timeouts - 2, MAX_SLOW_DEVICE_DOUBLINGS));
		return;
	}
	if (files->slow_devices.count == MAX_SLOW_DEVICES)
		files->slow_devices.count--;
	vector_push(&files->slow_devices, (struct slow_device){ device, 1, clock_now() });
}

bool files_device_is_slow(const struct files *files, uint64_t device)
{
	const struct slow_device *slow = slow_device_find(files, device);

	return slow && clock_now() < slow->avoid_until;
}

bool files_may_log(struct files *files)
{
	if (!files->reports_left)
		return false;
	files->reports_left--;
	return true;
}

void files_back_off(struct files *files, struct backoff *backoff, int err)
{
	files->counters->reader_deaths += err == -EPIPE;
	files->counters->reader_timeouts += err == -ETIME || err == -ETIMEDOUT;
	if (err == -ETIME)
		backoff_fail(backoff, clock_now(), LONGEST_READER_PAUSE, LONGEST_COSTLY_PAUSE);
	else
		backoff_fail(backoff, clock_now(), FIRST_READER_PAUSE,
			     err == -EPIPE ? LONGEST_READER_PAUSE : LONGEST_CROWDED_PAUSE);
}

void files_report(struct files *files, struct file *file, int err)
{
	if (err == -ECANCELED)
		return;
	files->counters->file_failures++;
	if (file->reported || !files_may_log(files))
		return;
	file->reported = true;
	log_line("cannot read %s: %s%s", file->path, reader_explain(err),
		 reader_error_passes(err) ? "; it will be tried again" : "");
}
