#include "daemon/kernel/runtime_programs.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/embed.h"
#include "base/text.h"
#include "daemon/kernel/host_maps.h"
#include "daemon/kernel/uprobes.h"
#include "daemon/kernel/verifier_log.h"

#define RUNTIME_EMBED(kind, name, ...) EMBED(name##_object, GENERATED "/" #name ".bpf.o");
#define RUNTIME_ROW(kind, name, ...) [RUNTIME_##kind] = { name##_object, name##_object_end },

RUNTIMES(RUNTIME_EMBED)

static const struct {
	const char *start;
	const char *end;
} objects[RUNTIME_KINDS] = { RUNTIMES(RUNTIME_ROW) };

DEFINE_CLEANUP(struct bpf_object, bpf_object__close)

struct bpf_object_open_opts sampler_base_options(const struct sampler_base *base)
{
	/* libbpf names the maps of variables after their object, as the skeleton expects. */
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "sampler_bpf",
		    .btf_custom_path = base->types_path);

	return options;
}

static int map_find(const struct sampler_base *base, const char *name)
{
	vector_foreach(map, &base->maps)
		if (text_equal(map->name, name))
			return map->fd;
	return -ENOENT;
}

/* Each is NULL if the kind of profile has none. */
static struct bpf_program *timer_sampler(const struct sampler_base *base,
					 const struct bpf_object *object)
{
	if (base->is_memory)
		return bpf_object__find_program_by_name(object, "lsprofd_file");
	return base->is_heap ? NULL : bpf_object__find_program_by_name(object, "lsprofd_sample");
}

static struct bpf_program *hook_sampler(const struct sampler_base *base,
					const struct bpf_object *object)
{
	if (base->is_memory)
		return bpf_object__find_program_by_name(object, "lsprofd_page");
	if (!base->is_wall && !base->is_heap)
		return NULL;
	return bpf_object__find_program_by_name(object, base->is_wall ? "lsprofd_waiter" :
									"lsprofd_malloc");
}

static struct bpf_program *probe_sampler(const struct sampler_base *base,
					 const struct bpf_object *object)
{
	return base->is_probed ? bpf_object__find_program_by_name(object, "lsprofd_probed") : NULL;
}

static struct bpf_program *link_sampler(const struct sampler_base *base,
					const struct bpf_object *object)
{
	return base->has_uprobe_links ? bpf_object__find_program_by_name(object, "lsprofd_linked") :
					NULL;
}

void probe_programs_choose(const struct sampler_base *base, struct bpf_program *for_events,
			   struct bpf_program *for_links)
{
	if (base->is_probed)
		bpf_program__set_autoload(for_events, true);
	if (!base->has_uprobe_links)
		return;
	bpf_program__set_autoload(for_links, true);
	bpf_program__set_expected_attach_type(for_links, UPROBE_LINK_ATTACH_TYPE);
}

void samplers_choose(const struct sampler_base *base, struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, program == timer_sampler(base, object) ||
							   program == hook_sampler(base, object));
	probe_programs_choose(base, probe_sampler(base, object), link_sampler(base, object));
}

static int sampler_install(int array, uint32_t kind, const struct bpf_program *program)
{
	return program ? bpf_map_update_elem(array, &kind, &(int){ bpf_program__fd(program) },
					     BPF_ANY) :
			 0;
}

int samplers_install(const struct sampler_base *base, const struct bpf_object *object,
		     enum runtime_kind kind)
{
	const struct {
		const char *array;
		const struct bpf_program *program;
	} all[] = { { "timer_samplers", timer_sampler(base, object) },
		    { "hook_samplers", hook_sampler(base, object) },
		    { "probe_samplers", probe_sampler(base, object) },
		    { "link_samplers", link_sampler(base, object) } };
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(all); i++)
		err = sampler_install(map_find(base, all[i].array), kind, all[i].program);
	return err;
}

int runtime_programs_load(const struct sampler_base *base, enum runtime_kind kind,
			  uint64_t *map_bytes)
{
	struct bpf_object_open_opts options = sampler_base_options(base);
	_cleanup_(bpf_object__closep) struct bpf_object *object = NULL;
	struct bpf_map *map, *walks;
	int err;

	verifier_log_watch();
	object = bpf_object__open_mem(objects[kind].start, objects[kind].end - objects[kind].start,
				      &options);
	if (!object)
		return -errno;
	walks = bpf_object__find_map_by_name(object, "runtime_walks");
	err = bpf_map__set_max_entries(walks, base->slots);
	bpf_object__for_each_map(map, object) {
		int fd = map_find(base, bpf_map__name(map));

		/* Each object has constants of its own. */
		if (!err && fd >= 0 && !text_ends_with(bpf_map__name(map), ".rodata"))
			err = bpf_map__reuse_fd(map, fd);
	}
	samplers_choose(base, object);
	err = err ?: bpf_object__load(object);
	err = err ?: samplers_install(base, object, kind);
	if (!err)
		*map_bytes = map_memory(bpf_map__fd(walks));
	return err;
}
