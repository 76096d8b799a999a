#include "base/self.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

int self_spawn(char *const *arguments, const posix_spawn_file_actions_t *actions, pid_t *ret)
{
	/* The environment may hold secrets, and the loader's search path is all that it needs. */
	const char *libraries = getenv("LD_LIBRARY_PATH");
	_cleanup_(freep) char *search =
		libraries ? xasprintf("LD_LIBRARY_PATH=%s", libraries) : NULL;
	char *const environment[] = { search, NULL };
	posix_spawnattr_t attributes;
	int err;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	err = posix_spawn(ret, "/proc/self/exe", actions, &attributes, arguments, environment);
	posix_spawnattr_destroy(&attributes);
	return -err;
}

void self_begin(const char *name)
{
	prctl(PR_SET_NAME, name);
	/* Before glibc 2.26, posix_spawn() cannot start a session. */
	setsid();
	closefrom(STDERR_FILENO + 1);
}

void self_volunteer_for_oom(void)
{
	_cleanup_(closep) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		io_write_all(fd, "1000", strlen("1000"));
}

int self_limit(int resource, unsigned long value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return -errno;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit) ? -errno : 0;
}

/* The loader has written to such code, and the file does not have what it wrote. */
static bool has_text_relocations(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Dyn *entry =
			(const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);

		for (; object->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag; entry++)
			if (entry->d_tag == DT_TEXTREL ||
			    (entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_TEXTREL))
				return true;
	}
	return false;
}

static int object_release(struct dl_phdr_info *object, size_t size, void *context)
{
	uintptr_t page = getpagesize();

	(void)size, (void)context;
	if (has_text_relocations(object))
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;
		uintptr_t first = ROUND_UP(start, page),
			  end = (start + segment->p_filesz) / page * page;

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end)
			madvise((void *)first, end - first, MADV_DONTNEED);
	}
	return 0;
}

void self_release_code(void)
{
	dl_iterate_phdr(object_release, NULL);
}
