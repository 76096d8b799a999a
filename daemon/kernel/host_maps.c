#include "daemon/kernel/host_maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/kernel/prerequisites.h"

#define RULES_SIZE (MAX_RULES * sizeof(struct unwind_rule))
#define RUNTIMES_SIZE (MAX_RUNTIMES * sizeof(struct runtime))
#define DEFINED_SIZE ((KEY_EPOCH_SET + 1) * sizeof(uint64_t[KEY_WAYS]))

DEFINE_CLEANUP(struct host_maps, host_maps_destroy)

static int array_create(const char *name, size_t value_size, uint32_t count, uint32_t flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | flags);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, count,
			      &options);
}

static int slab_create(uint32_t pages)
{
	return array_create("slab", TABLE_PAGE_SIZE, pages, BPF_F_INNER_MAP);
}

/* A map of maps is created from a template of its inner maps. */
static int slabs_create(uint32_t count)
{
	_cleanup_(closep) int pattern = slab_create(1);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = pattern);

	return pattern < 0 ? pattern :
			     bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "slabs", sizeof(uint32_t),
					    sizeof(uint32_t), count, &options);
}

/* Each returns NULL on failure. Without @at, the kernel chooses the address. */
static void *array_map(void *at, size_t size, int array)
{
	void *memory =
		mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), array, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static void *addresses_reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* The definitions in bpf/programs/maps.bpf.h give the same types. */
static int maps_create(struct host_maps *maps)
{
	maps->fds[MAP_PAGES] = array_create("pages", TABLE_PAGE_SIZE, SLAB_PAGES, 0);
	maps->fds[MAP_SLABS] = slabs_create(maps->page_count / SLAB_PAGES + 1);
	maps->fds[MAP_RULES] = array_create("rules", sizeof(struct unwind_rule), MAX_RULES, 0);
	maps->fds[MAP_RUNTIMES] = array_create("runtimes", sizeof(struct runtime), MAX_RUNTIMES, 0);
	maps->fds[MAP_DEFINED] =
		array_create("defined", sizeof(uint64_t[KEY_WAYS]), KEY_EPOCH_SET + 1, 0);
	maps->fds[MAP_PROCESSES] =
		bpf_map_create(BPF_MAP_TYPE_HASH, "processes", sizeof(uint32_t),
			       sizeof(struct process_entry), maps->max_processes, NULL);
	maps->fds[MAP_PROGRAMS] =
		bpf_map_create(BPF_MAP_TYPE_HASH, "programs", sizeof(uint64_t),
			       sizeof(struct program_entry), MAX_EXECUTABLES, NULL);
	for (size_t i = 0; i < HOST_MAPS; i++)
		if (maps->fds[i] < 0)
			return maps->fds[i];
	return 0;
}

int host_maps_create(size_t table_memory, struct host_maps **ret)
{
	_cleanup_(host_maps_destroyp) struct host_maps *maps = NEW(struct host_maps);
	int err;

	maps->page_count = MAX(table_memory / TABLE_PAGE_SIZE, SLAB_PAGES);
	maps->max_processes = maps->page_count / 8;
	maps->seed = hash_jitter(UINT64_MAX);
	maps->clock_offset = host_clock_offset();
	err = maps_create(maps);
	if (err)
		return err;
	/* The daemon sees all slabs as one array. */
	maps->pages = addresses_reserve((size_t)maps->page_count * TABLE_PAGE_SIZE);
	maps->rules = array_map(NULL, RULES_SIZE, maps->fds[MAP_RULES]);
	maps->runtimes = array_map(NULL, RUNTIMES_SIZE, maps->fds[MAP_RUNTIMES]);
	maps->defined = array_map(NULL, DEFINED_SIZE, maps->fds[MAP_DEFINED]);
	if (!maps->pages || !maps->rules || !maps->runtimes || !maps->defined ||
	    !array_map(maps->pages, (size_t)SLAB_PAGES * TABLE_PAGE_SIZE, maps->fds[MAP_PAGES]))
		return -errno;
	*ret = TAKE_PTR(maps);
	return 0;
}

static void unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

void host_maps_destroy(struct host_maps *maps)
{
	if (!maps)
		return;
	unmap(maps->pages, (size_t)maps->page_count * TABLE_PAGE_SIZE);
	unmap(maps->rules, RULES_SIZE);
	unmap(maps->runtimes, RUNTIMES_SIZE);
	unmap(maps->defined, DEFINED_SIZE);
	for (size_t i = 0; i < HOST_MAPS; i++)
		closep(&maps->fds[i]);
	free(maps);
}

int host_maps_make_slab(const struct host_maps *maps, uint32_t number)
{
	uint32_t first = number * SLAB_PAGES, count = MIN(maps->page_count - first, SLAB_PAGES);
	_cleanup_(closep) int slab = slab_create(count);

	if (slab < 0)
		return slab;
	return array_map(maps->pages + first, (size_t)count * TABLE_PAGE_SIZE, slab) ?
		       take_fd(&slab) :
		       -errno;
}

uint64_t map_memory(int map)
{
	_cleanup_(freep) char *path = xasprintf("/proc/self/fdinfo/%d", map);
	_cleanup_(vector_freep) struct buffer text = {};

	return io_read_file(path, 4 * KIB, &text) ?
		       0 :
		       text_number_after(buffer_string(&text), "\nmemlock:");
}

uint64_t host_maps_measure(const struct host_maps *maps)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < HOST_MAPS; i++)
		sum += map_memory(maps->fds[i]);
	return sum;
}
