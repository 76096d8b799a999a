/*
 * Names locations in the kernel. The built-in code's names may come from the cache. Any other code
 * needs kallsyms, which is read again when its modules change.
 */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/naming/naming.h"
#include "symbolize/cache/kernel_store.h"
#include "symbolize/sandbox/cpu_gate.h"

#define MAX_SUBPROGRAMS 256

/* For the names that are kept at hand: about 4,000 functions. Past it, they start anew. */
#define MAX_NAMES_MEMORY (512 * KIB)

struct kernel_job {
	struct job job;
	struct namer *namer;
	struct window *window;
	struct unnamed_vector unnamed;
	struct u64_vector removed;
	bool looks_outside;
	bool needs_reload;
	bool has_reloaded;
};

/* No record tells of a module. Each line of /proc/modules ends with its address. */
static bool modules_have_changed(struct namer *namer)
{
	_cleanup_(vector_freep) struct buffer text = {}, layout = {};
	uint64_t before = namer->modules_hash;

	io_read_file("/proc/modules", 4 * MIB, &text);
	for (char *rest = buffer_string(&text), *line; (line = strsep(&rest, "\n"));) {
		buffer_append(&layout, line, strcspn(line, " "));
		buffer_append_string(&layout, strstr(line, " 0x") ?: "");
	}
	namer->modules_hash = hash_bytes(layout.items, layout.count);
	return namer->modules_hash != before;
}

/* Seccomp and socket filters lie among the BPF programs, and have no symbols to end those. Returns
 * false without CAP_SYS_ADMIN. */
static bool program_ends_list(struct u64_vector *ends)
{
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
		_cleanup_(closep) int fd = bpf_prog_get_fd_by_id(id);
		uint64_t starts[MAX_SUBPROGRAMS] = {};
		uint32_t sizes[MAX_SUBPROGRAMS] = {}, size = sizeof(struct bpf_prog_info);
		struct bpf_prog_info info = { .nr_jited_ksyms = MAX_SUBPROGRAMS,
					      .nr_jited_func_lens = MAX_SUBPROGRAMS,
					      .jited_ksyms = (uintptr_t)starts,
					      .jited_func_lens = (uintptr_t)sizes };

		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
			continue;
		for (size_t i = 0; i < MAX_SUBPROGRAMS && starts[i] && sizes[i]; i++)
			vector_push(ends, starts[i] + sizes[i]);
	}
	return errno != EPERM;
}

static void table_load(struct namer *namer)
{
	_cleanup_(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	_cleanup_(vector_freep) struct u64_vector ends = {};
	struct cache_folder *cache = namer->host->settings.names.cache;
	bool had_built_in = kallsyms_has_built_in(&namer->kallsyms);

	namer->has_read_kallsyms = true;
	namer->knows_bpf_sizes = program_ends_list(&ends);
	if (file)
		kallsyms_load(&namer->kallsyms, file, &ends);
	if (cache && !had_built_in)
		kernel_store_save(cache, &namer->kallsyms);
}

static int address_compare(const void *a, const void *b)
{
	return COMPARE(((const struct unnamed *)a)->offset, ((const struct unnamed *)b)->offset);
}

static void job_run(struct job *base)
{
	struct kernel_job *job = (struct kernel_job *)base;
	struct cache_folder *cache = job->namer->host->settings.names.cache;
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

	if (!job->namer->has_read_kallsyms) {
		/* No location outside has a name yet that a change of modules could outdate. */
		job->looks_outside = false;
		if (cache && !kallsyms_has_built_in(&job->namer->kallsyms))
			kernel_store_load(cache, &job->namer->kallsyms);
	}
	vector_sort(&job->unnamed, address_compare);
	vector_foreach(address, &job->removed)
		kallsyms_remove(&job->namer->kallsyms, *address);
	vector_foreach(unnamed, &job->unnamed)
		job->looks_outside |= !kallsyms_is_built_in(&job->namer->kallsyms, unnamed->offset);
	job->has_reloaded =
		job->looks_outside && (modules_have_changed(job->namer) || job->needs_reload);
	if (job->has_reloaded)
		table_load(job->namer);
	cpu_gate_charge(USE_KERNEL_SYMBOLS, clock_read(CLOCK_THREAD_CPUTIME_ID) - began);
}

/* Functions come in order of address. */
static void name_remember(const struct namer *namer, struct kernel_name name,
			  struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer shown = {};

	if (!name.function || name.start >= name.end ||
	    (list->ranges.count && name.start < vector_last(&list->ranges)->end))
		return;
	kernel_name_demangle(name.function, namer->host->settings.names.style, &shown);
	name_list_add_range(list, name.start, name.end, name.start);
	name_list_add_frame(list, &(struct source_frame){ .name = buffer_string(&shown),
							  .symbol = name.function });
}

static void job_finish(struct job *base)
{
	struct kernel_job *job = (struct kernel_job *)base;
	struct namer *namer = job->namer;
	struct kernel_code *code = &namer->host->kernel_code;
	_cleanup_(name_list_deinit) struct name_list built_in = {};

	namer->kernel_busy = false;
	code->needs_reload |= job->needs_reload && !job->has_reloaded;
	if (job->has_reloaded)
		code->serial = namer->host->files.serials++;
	code->text_start = namer->kallsyms.text_start;
	code->text_end = namer->kallsyms.text_end;
	vector_foreach(unnamed, &job->unnamed) {
		struct kernel_name name = kallsyms_find(&namer->kallsyms, unnamed->offset);

		if (!namer->knows_bpf_sizes && text_equal(name.module, "bpf"))
			name.function = NULL;
		location_name_kernel(job->window, unnamed->location, name.function, name.module);
		name_remember(namer, name, &built_in);
	}
	if (name_list_memory(&code->names) > MAX_NAMES_MEMORY)
		name_list_deinit(&code->names);
	name_list_merge(&code->names, &built_in);
	job->window->jobs--;
	vector_free(&job->unnamed);
	vector_free(&job->removed);
	free(job);
}

void namer_name_kernel(struct namer *namer, struct window *window)
{
	struct kernel_code *code = &namer->host->kernel_code;
	struct kernel_job *job;

	if (namer->kernel_busy ||
	    (!window->unnamed_in_kernel.count && (window->closed || !code->was_sampled_outside)))
		return;
	job = NEW(struct kernel_job);
	*job = (struct kernel_job){ { NULL, job_run, job_finish },
				    namer,
				    window,
				    window->unnamed_in_kernel,
				    code->removed,
				    code->was_sampled_outside,
				    code->needs_reload,
				    false };
	window->unnamed_in_kernel = (struct unnamed_vector){};
	window->jobs++;
	code->removed = (struct u64_vector){};
	code->was_sampled_outside = code->needs_reload = false;
	namer->kernel_busy = true;
	worker_submit(namer->worker, &job->job);
}

void namer_name_departed(struct window *window, const struct event *event)
{
	const struct kernel_code_change *change = &event->code;
	size_t kept = 0;

	vector_foreach(unnamed, &window->unnamed_in_kernel) {
		if (change->is_gone && unnamed->offset >= change->start &&
		    unnamed->offset < change->end)
			location_name_kernel(window, unnamed->location,
					     (const char *)event->payload,
					     kernel_code_module(change));
		else
			window->unnamed_in_kernel.items[kept++] = *unnamed;
	}
	window->unnamed_in_kernel.count = kept;
}
