#include "daemon/host/runtimes/runtimes.h"

#include <bpf/bpf.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/common/log.h"

#define CANNOT_WALK UINT32_MAX
#define MAX_UNKNOWN_VERSIONS 64

/* Inside the kernel, a device's number is packed in another way than stat gives it. */
#define KERNEL_MINOR_BITS 20

void runtimes_deinit(struct runtimes *runtimes)
{
	interner_deinit(&runtimes->builds);
	interner_deinit(&runtimes->unknown_versions);
	definitions_deinit(&runtimes->definitions);
}

static void refusal_report(struct runtimes *runtimes, const struct file *file, const char *why)
{
	const struct runtime_facts *facts = &file->facts.interpreter;
	_cleanup_(freep) char *title =
		xasprintf("%s %s", runtime_title(facts->runtime.kind), facts->version);
	uint32_t count = interner_count(&runtimes->unknown_versions);

	runtimes->counters->runtimes_unknown++;
	if (count < MAX_UNKNOWN_VERSIONS &&
	    interner_add_string(&runtimes->unknown_versions, title) == count)
		log_line("%s is %s, %s; its stacks have native frames only", file->path, title,
			 why);
}

static uint32_t number_give(struct runtimes *runtimes, const struct file *file)
{
	const struct runtime *runtime = &file->facts.interpreter.runtime;
	uint32_t found = interner_find(&runtimes->builds, runtime, sizeof(*runtime));

	if (!file->facts.interpreter.is_known) {
		refusal_report(runtimes, file, "a version or build that lsprofd does not know");
		return CANNOT_WALK;
	}
	if (found != INTERNER_MISSING)
		return found + 1;
	if (interner_count(&runtimes->builds) + 1 == MAX_RUNTIMES) {
		refusal_report(runtimes, file, "and lsprofd has no room for more interpreters");
		return CANNOT_WALK;
	}
	found = interner_add(&runtimes->builds, runtime, sizeof(*runtime));
	runtimes->maps->runtimes[found + 1] = *runtime;
	runtimes->wanted |= 1U << runtime->kind;
	return found + 1;
}

static const struct code_segment *segment_of(const struct file *file)
{
	uint64_t code = file->facts.interpreter.runtime.code;

	for (uint32_t i = 0; i < file->facts.segment_count; i++)
		if (code - file->facts.segments[i].address < file->facts.segments[i].size)
			return &file->facts.segments[i];
	return NULL;
}

struct attachment runtimes_attach(struct runtimes *runtimes, const struct mapping *mapping,
				  uint64_t start, uint64_t end)
{
	struct file *file = mapping->file;
	const struct code_segment *segment;
	uint64_t base;

	if (!file || !file->facts.interpreter.runtime.kind)
		return (struct attachment){};
	if (!file->runtime)
		file->runtime = number_give(runtimes, file);
	segment = segment_of(file);
	if (file->runtime == CANNOT_WALK || !segment)
		return (struct attachment){};
	base = mapping_base(mapping, segment);
	if (base + file->facts.interpreter.runtime.code - start >= end - start)
		return (struct attachment){};
	return (struct attachment){ file->runtime, base, file };
}

void runtimes_report_second(struct runtimes *runtimes, const struct attachment *first,
			    const struct attachment *second)
{
	if (!runtimes->has_reported_second)
		log_line(
			"a process has two runtimes; the frames of %s are shown, and not those of %s",
			first->file->path, second->file->path);
	runtimes->has_reported_second = true;
}

void runtimes_suspect(struct runtimes *runtimes, const char *path)
{
	runtimes->wanted |= 1U << runtime_by_file_name(path);
}

uint64_t runtimes_code_address(const struct runtimes *runtimes, const struct interpreted_end *end)
{
	const struct runtime *runtime;

	if (end->runtime - 1 >= interner_count(&runtimes->builds))
		return 0;
	runtime = interner_get(&runtimes->builds, end->runtime - 1);
	return end->base + runtime->code;
}

void runtimes_expect(struct runtimes *runtimes, uint64_t key, const struct file *executable,
		     const struct attachment *attachment)
{
	bool is_library = executable != attachment->file;
	struct program_entry entry = { attachment->number, UINT64_MAX,
				       is_library ? executable->facts.loader_slot : 0 };
	int map = runtimes->maps->fds[MAP_PROGRAMS];
	uint64_t other;

	for (uint32_t i = 0; i < executable->facts.segment_count; i++)
		entry.code_start = MIN(entry.code_start, executable->facts.segments[i].address);
	if ((is_library && !entry.loader_slot) ||
	    bpf_map_update_elem(map, &key, &entry, BPF_ANY) == 0)
		return;
	/* The map is full. One that is still in use will be learnt again. */
	if (bpf_map_get_next_key(map, NULL, &other) == 0 && bpf_map_delete_elem(map, &other) == 0)
		bpf_map_update_elem(map, &key, &entry, BPF_ANY);
}

void runtimes_expect_unseen(struct runtimes *runtimes, const struct file *executable,
			    struct file *file)
{
	const struct file_id *id = &executable->id;
	uint64_t device = (uint64_t)major(id->device) << KERNEL_MINOR_BITS | minor(id->device);

	if (!file->facts.interpreter.is_known)
		return;
	if (!file->runtime)
		file->runtime = number_give(runtimes, file);
	if (file->runtime != CANNOT_WALK)
		runtimes_expect(
			runtimes, program_key(runtimes->maps->seed, id->inode, device, id->size),
			executable, &(struct attachment){ .number = file->runtime, .file = file });
}

bool mapping_has_builtin(const struct mapping *mapping, uint64_t pc)
{
	const struct runtime *runtime =
		mapping->file ? &mapping->file->facts.interpreter.runtime : NULL;
	const struct code_segment *segment =
		runtime && runtime->builtins_size ? segment_of(mapping->file) : NULL;

	return segment && pc - mapping_base(mapping, segment) - runtime->builtins_start <
				  runtime->builtins_size;
}

void attachment_describe_jit(const struct attachment *attachment, const struct mapping *mapping,
			     struct page_region *region)
{
	const struct code_segment *segment =
		attachment->number ? segment_of(attachment->file) : NULL;
	const struct runtime *runtime;

	if (!segment)
		return;
	runtime = &attachment->file->facts.interpreter.runtime;
	/* V8 may map its builtins a second time, near the code that it generates. */
	if (runtime->builtins_size && mapping->file == attachment->file &&
	    mapping_base(mapping, segment) != attachment->base)
		*region = (struct page_region){ .kind = REGION_JIT };
	if (region->kind != REGION_JIT)
		return;
	region->bias = attachment->base + (runtime->jit_entry ?: segment->address);
	region->detail =
		MIN((runtime->jit_entry ? 0 : segment->size) / CALLER_PAGE_SIZE + 2, INT16_MAX);
	/* Only code in shared memory borrows frames. The same process compiles PCRE's patterns. */
	if (!frame_is_borrowed(runtime->compiled_frame_words) || mapping->is_shared_memory)
		region->root.page = runtime->compiled_frame_words;
}
