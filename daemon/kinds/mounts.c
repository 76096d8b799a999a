#include "daemon/kinds/mounts.h"

#include "base/clock.h"

/* A file stays open this long after its last user's exit, for a command's next run. */
#define MOUNT_GRACE (30 * MILLISECOND)

/* Whether every sample of a process that had exited by @time is in a window. */
static bool has_all_samples(const struct host *host, struct profiler *const *profilers,
			    uint32_t pid, uint64_t time)
{
	for (size_t i = 0; i < MAX_SAMPLERS; i++)
		if (profilers[i] && finisher_has_sample_of(&profilers[i]->finisher, pid))
			return false;
	return host->horizon >= time + MOUNT_GRACE;
}

/* Without a @file, it names generated code. */
static void open_windows_name(struct profiler *const *profilers, const struct file *file)
{
	for (size_t i = 0; i < MAX_SAMPLERS; i++) {
		if (!profilers[i])
			continue;
		window_foreach(window, &profilers[i]->finisher) {
			if (file)
				namer_name_file(profilers[i]->namer, *window, file);
			else
				namer_name_jits(profilers[i]->namer, *window);
		}
		namer_forbid_pause(profilers[i]->namer, file);
	}
}

static bool file_release_mount(struct host *host, struct profiler *const *profilers,
			       struct file *file)
{
	const struct file_descriptor *descriptor = &file->descriptor;

	if (descriptor->pin.users)
		return false;
	if (has_all_samples(host, profilers, descriptor->pin.last_user, descriptor->pin.used_at)) {
		if (descriptor->holds)
			open_windows_name(profilers, file);
		if (!descriptor->holds)
			files_close(&host->files, file);
	}
	/* A job that ends wakes the loop. */
	return file_is_open(file) && !file->names.jobs && !file->table.is_loading;
}

static bool jit_release_mount(struct host *host, struct profiler *const *profilers, struct jit *jit)
{
	if (!jit_pins_mount_alone(&host->jits, jit))
		return false;
	if (has_all_samples(host, profilers, jit->key.pid, jit->exited_at)) {
		open_windows_name(profilers, NULL);
		if (!jit->holds)
			jit_close(&host->jits, jit);
	}
	return !jit->is_naming;
}

bool mounts_release(struct host *host, struct profiler *const profilers[MAX_SAMPLERS])
{
	bool is_pending = false;
	struct jit *jit;

	vector_foreach(file, &host->files.mount_users.files)
		is_pending |= file_release_mount(host, profilers, *file);
	hashmap_foreach(jit, &host->jits.by_key)
		is_pending |= jit_release_mount(host, profilers, jit);
	return is_pending;
}
