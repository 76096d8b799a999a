#include "daemon/profiling/naming.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "symbolize/helper/reader.h"

/* So many names of the greatest length fill one answer. */
#define MAX_NAMES_PER_JOB 4000

struct name_job {
	struct job job;
	struct namer *namer;
	struct window *window;
	struct unnamed_vector unnamed;
	struct name_list names;
	bool kernel_changed;
	int result;
};

static struct name_job *job_create(struct namer *namer, struct window *window,
				   void (*run)(struct job *), void (*finish)(struct job *))
{
	struct name_job *job = NEW(struct name_job);

	*job = (struct name_job){ .job = { NULL, run, finish }, .namer = namer, .window = window };
	window->jobs++;
	return job;
}

static void job_destroy(struct name_job *job)
{
	job->window->jobs--;
	vector_free(&job->unnamed);
	name_list_deinit(&job->names);
	free(job);
}

static void file_job_run(struct job *base)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	struct name_job *job = (struct name_job *)base;
	const struct file *file = job->unnamed.items[0].file;

	vector_foreach(unnamed, &job->unnamed)
		vector_push(&offsets, unnamed->offset);
	job->result = reader_read_names(&job->namer->files->helper, file->fd, &file->id, &offsets,
					&job->names);
}

static void file_job_finish(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct file *file = job->unnamed.items[0].file;
	struct files *files = job->namer->files;

	files_note_result(files, file->id.device, job->result);
	if (job->result)
		files_report(files, file, job->result);
	file->names_failed |= job->result == -EBADMSG;
	name_list_merge(&file->names, &job->names);
	vector_foreach(unnamed, &job->unnamed) {
		window_name(job->window, unnamed, &job->names);
		file_release(file);
	}
	job_destroy(job);
}

static int unnamed_compare(const void *a, const void *b)
{
	const struct unnamed *first = a, *second = b;

	return COMPARE(first->file->serial, second->file->serial) ?:
		       COMPARE(first->offset, second->offset);
}

static void name_from_cache(struct window *window, const struct unnamed *unnamed)
{
	window_name(window, unnamed, &unnamed->file->names);
	file_release(unnamed->file);
}

void namer_name_files(struct namer *namer, struct window *window)
{
	VECTOR(struct name_job *) jobs = {};
	struct name_job *job = NULL;
	size_t kept = 0;

	vector_sort(&window->unnamed, unnamed_compare);
	vector_foreach(unnamed, &window->unnamed) {
		const struct file *file = unnamed->file;

		if (file->opening) {
			window->unnamed.items[kept++] = *unnamed;
		} else if (file->fd < 0 || file->names_failed ||
			   name_list_find(&file->names, unnamed->offset) ||
			   files_device_is_slow(namer->files, file->id.device)) {
			name_from_cache(window, unnamed);
		} else {
			if (!job || job->unnamed.items[0].file != file ||
			    job->unnamed.count == MAX_NAMES_PER_JOB) {
				job = job_create(namer, window, file_job_run, file_job_finish);
				vector_push(&jobs, job);
			}
			vector_push(&job->unnamed, *unnamed);
		}
	}
	window->unnamed.count = kept;
	vector_foreach(made, &jobs)
		worker_submit(namer->files->reading, &(*made)->job);
	namer->files->counters->name_reads += jobs.count;
	vector_free(&jobs);
}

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

static void kernel_job_run(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct kallsyms *table = &job->namer->kallsyms;
	_cleanup_(fclosep) FILE *file = NULL;
	bool is_outside = false;

	vector_foreach(unnamed, &job->unnamed)
		is_outside |= !kallsyms_is_built_in(table, unnamed->offset);
	if (!is_outside || !(modules_have_changed(job->namer) || job->kernel_changed))
		return;
	job->kernel_changed = false;
	file = fopen("/proc/kallsyms", "re");
	if (file)
		kallsyms_load(table, file);
}

static void kernel_job_finish(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct namer *namer = job->namer;

	namer->kernel_changed |= job->kernel_changed;
	namer->kernel_busy = false;
	vector_foreach(unnamed, &job->unnamed) {
		struct kernel_name name = kallsyms_find(&namer->kallsyms, unnamed->offset);

		window_name_kernel(job->window, unnamed->location, name.function, name.module);
	}
	job_destroy(job);
}

void namer_name_kernel(struct namer *namer, struct window *window)
{
	struct name_job *job;

	if (namer->kernel_busy || !window->unnamed_in_kernel.count)
		return;
	job = job_create(namer, window, kernel_job_run, kernel_job_finish);
	job->unnamed = window->unnamed_in_kernel;
	window->unnamed_in_kernel = (struct unnamed_vector){};
	job->kernel_changed = namer->kernel_changed;
	namer->kernel_changed = false;
	namer->kernel_busy = true;
	worker_submit(namer->files->reading, &job->job);
}
