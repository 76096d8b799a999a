#include "daemon/host/files/files.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/inspect/proc_maps.h"

/* Files that no process maps are kept, since short commands run again. */
#define MAX_UNMAPPED_FILES 1024
#define UNMAPPED_FILE_LIFE (15 * MINUTE)

#define SWEEP_INTERVAL MINUTE

struct reader_pool *files_reader_pool(const struct files *files, const struct file *file)
{
	return file->descriptor.pin.is_listed || file->debug.choice.pins_mount ?
		       NULL :
		       &files->descriptors.inspector->warm_readers;
}

void files_close(struct files *files, struct file *file)
{
	struct debug_choice *choice = &file->debug.choice;

	file->debug.needs_reopening |= choice->debug.fd >= 0 || choice->shared.fd >= 0;
	descriptors_close(&files->descriptors, &file->descriptor.fd);
	descriptors_close(&files->descriptors, &choice->debug.fd);
	descriptors_close(&files->descriptors, &choice->shared.fd);
}

static void file_free(struct files *files, struct file *file)
{
	arena_release(files->arena, &file->table.tree);
	vector_free(&file->table.wanted);
	file_forget_names(file);
	vector_free(&file->functions);
	debug_choice_deinit(&file->debug.choice);
	vector_free(&file->debug.verdicts);
	closep(&file->descriptor.fd);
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

int files_init(struct files *files, struct inspector *inspector, struct arena *arena,
	       size_t names_limit)
{
	*files = (struct files){ .by_id = HASHMAP_INIT(struct file_id),
				 .serials = FIRST_FILE_SERIAL,
				 .arena = arena,
				 .names_limit = names_limit };
	descriptors_init(&files->descriptors, inspector);
	vdso_add(files);
	return mount_users_init(&files->mount_users, &files->descriptors);
}

void files_deinit(struct files *files)
{
	struct file *file;

	if (!files->arena)
		return;
	mount_users_deinit(&files->mount_users);
	hashmap_foreach(file, &files->by_id)
		file_free(files, file);
	hashmap_deinit(&files->by_id);
	vector_free(&files->open);
}

void files_adopt_fd(struct files *files, struct file *file, int fd, bool pins_mount)
{
	if (file_is_open(file)) {
		close(fd);
		return;
	}
	file->descriptor.fd = fd;
	files->descriptors.count++;
	if (!file->descriptor.is_listed)
		vector_push(&files->open, file_ref(file));
	file->descriptor.is_listed = true;
	if (pins_mount)
		mount_users_add_file(&files->mount_users, file);
}

struct file *files_add(struct files *files, const struct file_id *id, const char *path)
{
	struct file *file = hashmap_get(&files->by_id, id);

	if (!file) {
		file = NEW(struct file);
		*file = (struct file){ .id = *id,
				       .serial = files->serials++,
				       .path = xstrdup(path),
				       .descriptor.fd = -1,
				       .debug.choice = DEBUG_CHOICE_INIT };
		hashmap_put(&files->by_id, file);
		files->unmapped++;
	}
	file->last_used = clock_now();
	return file_ref(file);
}

void files_close_idle(struct files *files, uint64_t time)
{
	size_t kept = 0;

	vector_foreach(slot, &files->open) {
		struct file *file = *slot;

		if (!file->descriptor.holds && file->last_used <= time)
			files_close(files, file);
		file->descriptor.is_listed = file_is_open(file);
		if (file->descriptor.is_listed)
			files->open.items[kept++] = file;
		else
			file_unref(file);
	}
	files->open.count = kept;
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
	return name_list_memory(&file->names.full) + name_list_memory(&file->names.lesser) +
	       file->functions.count * vector_item_size(&file->functions);
}

/* The functions go only if they alone are too many, since naming would have to find them again. */
static void names_fit(struct file *file, size_t room)
{
	if (name_memory_of(file) > room)
		file_forget_names(file);
	if (name_memory_of(file) > room && !file->names.jobs) {
		vector_free(&file->functions);
		file->has_functions = false;
	}
}

void files_periodic(struct files *files, uint64_t now)
{
	_cleanup_(vector_freep) struct file_vector all = {};
	size_t unmapped = 0, name_memory = 0;

	if (now < files->swept_at + SWEEP_INTERVAL && files->names_memory <= files->names_limit &&
	    files->unmapped <= MAX_UNMAPPED_FILES / 8 * 9UL)
		return;
	files_by_age(files, &all);
	for (size_t i = all.count; i--;) {
		struct file *file = all.items[i];

		if (!file->references && (++unmapped > MAX_UNMAPPED_FILES ||
					  now - file->last_used > UNMAPPED_FILE_LIFE)) {
			files_close(files, file);
			file_free(files, hashmap_remove(&files->by_id, &file->id));
			continue;
		}
		names_fit(file, files->names_limit - MIN(files->names_limit, name_memory));
		name_memory += name_memory_of(file);
	}
	files->names_memory = name_memory;
	files->unmapped = MIN(unmapped, MAX_UNMAPPED_FILES);
	files->swept_at = now;
}
