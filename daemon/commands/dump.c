/* lsprofd dump */
#include <sys/eventfd.h>

#include "daemon/commands/commands.h"
#include "daemon/common/log.h"
#include "daemon/dump/capture.h"
#include "daemon/dump/locks.h"
#include "daemon/dump/stacks.h"
#include "daemon/dump/write.h"
#include "daemon/kernel/prerequisites.h"
#include "daemon/run/setup.h"

/* A running thread's stack comes within a period. */
#define FREQUENCY 251

static int threads_read(struct dump *dump, const struct options *options, struct pipeline *pipeline,
			struct profiler *profiler)
{
	struct opener opener = { .helper = &pipeline_host(pipeline)->inspector.helper };
	int err = dump_capture(dump, pipeline, profiler);

	if (err)
		return err;
	dump_take_stacks(dump, options->query.filter.languages);
	err = dump_find_locks(dump, sampler_maps(profiler->sampler), &opener);
	opener_close(&opener);
	return err;
}

static int dump_take(struct dump *dump, struct options *options)
{
	/* A signal may end lsprofd at any moment, so nothing has to wake the loop. */
	_cleanup_(closep) int idle = eventfd(0, EFD_CLOEXEC);
	_cleanup_(pipeline_destroyp) struct pipeline *pipeline = NULL;
	struct profiler_settings settings = setup_profiler(options, KIND_WALL);
	struct host_settings host = setup_host(options, idle);
	_cleanup_(freep) char *why = NULL;
	struct profiler *profiler = NULL;
	int status, err;

	host.reads_labels = host.reads_labels && selection_needs_service(settings.selection);
	settings.ops = &dump_ops;
	settings.frequency = MIN(FREQUENCY, host_max_frequency());
	settings.budget.window += settings.budget.unwritten_windows;
	status = setup_pipeline(options, host, &pipeline, &why) ?:
			 pipeline_add(pipeline, &settings, &profiler, &why);
	if (status)
		return fail(status, "%s", why);
	err = threads_read(dump, options, pipeline, profiler);
	return err ? fail(EXIT_FAILED, "cannot list the threads: %s; run lsprofd check",
			  error_text(err)) :
		     0;
}

static void gaps_explain(const struct dump *dump)
{
	const struct dump_process *process;
	size_t missing = 0;

	vector_foreach(thread, &dump->shown)
		missing += !(*thread)->has_stack;
	if (missing)
		log_line("%zu threads have no stack; try again, or raise --memory-limit", missing);
	hashmap_foreach(process, &dump->processes)
		if (process->is_unreadable)
			log_line("cannot read the memory of process %u, so names and locks may be "
				 "missing; try again, as root",
				 process->pid);
}

int dump_run(struct options *options)
{
	_cleanup_(dump_deinit) struct dump dump;
	struct terminal terminal = terminal_of(STDOUT_FILENO);
	int status;

	dump_init(&dump);
	if (selection_is_everything(&options->selection) && !options->all)
		return fail(EXIT_USAGE, "dump needs a process; give a PID, a selection such as "
					"--unit, or --all");
	status = setup_check(options) ?: dump_take(&dump, options);
	if (status)
		return status;
	if (!dump.shown.count)
		return fail(
			EXIT_FAILED,
			"no thread is selected, and a zombie has none; look the process up with ps");
	dump_group_threads(&dump);
	if (options->json)
		dump_print_json(&dump);
	else
		dump_write_text(&dump, &terminal, stdout);
	gaps_explain(&dump);
	return 0;
}
