#include "daemon/kinds/profiler.h"

#include <malloc.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"
#include "daemon/kernel/prerequisites.h"
#include "daemon/window/add.h"

/* A sample waits this long only for a starved reader. */
#define MAX_WAIT (30 * SECOND)

#define MAX_CLOSED_WINDOWS 4

DEFINE_CLEANUP(struct profiler, profiler_destroy)

static const struct kind_ops *const ops_by_kind[KIND_COUNT] = {
	[KIND_CPU] = &cpu_ops,
	[KIND_WALL] = &wall_ops,
	[KIND_HEAP] = &heap_ops,
	[KIND_MEMORY] = &memory_ops,
};

static void piece_take(void *context, uint32_t slot, const struct function_piece *piece)
{
	definitions_take(context, slot, piece);
}

/* Wall time has the most slots: two for each CPU, one for the list of sleepers, and the peeker's.
 */
static struct piece_taker piece_taker_of(struct host *host, uint32_t number)
{
	return (struct piece_taker){ .take = piece_take,
				     .context = &host->runtimes.definitions,
				     .first_slot = number * (2 * sampler_possible_cpus() + 2) };
}

static void window_settings_make(struct profiler *profiler, bool kernel_is_hidden)
{
	const struct profiler_settings *settings = &profiler->settings;
	struct host *host = profiler->host;

	labelling_make(host->settings.rules, host->settings.labels,
		       (struct facts){ .values = { [FACT_SERVICE] = OTHER_SERVICE } },
		       &(struct command_matches){}, &profiler->other_labels);
	profiler->window_settings = (struct window_settings){
		.kind = settings->kind,
		.period = settings->kind == KIND_MEMORY ? settings->memory_interval :
			  settings->kind == KIND_HEAP	? settings->heap_interval :
							  SECOND / settings->frequency,
		.memory_limit = settings->budget.window,
		.kernel_is_hidden = kernel_is_hidden,
		.other_labels = &profiler->other_labels.labels,
		.counters = &profiler->counters,
		.names = &host->settings.names,
		.vdso = host->files.vdso,
		.kernel_code = &host->kernel_code,
		.keeps_moments = settings->keeps_moments,
	};
	profiler->extra_settings = profiler->window_settings;
	profiler->extra_settings.memory_limit = settings->budget.extra_window;
	profiler->extra_settings.counters = &profiler->extra_counters;
}

static int sampler_open(struct profiler *profiler, uint32_t number, const char **step)
{
	struct profiler_settings *settings = &profiler->settings;
	struct host *host = profiler->host;
	struct sampler_settings wanted = {
		.budget = &settings->budget,
		.host = host->maps,
		.config = { .sampler = number,
			    .period = SECOND / settings->frequency,
			    .is_memory = settings->kind == KIND_MEMORY,
			    .touch_bits = __builtin_ctzl(settings->memory_interval / getpagesize()),
			    .is_wall = settings->kind == KIND_WALL,
			    .is_heap = settings->kind == KIND_HEAP,
			    .lists_threads = profiler->ops->lists_threads,
			    .is_probed = settings->is_probed,
			    .kernel_stacks = settings->kernel_stacks &&
					     !profiler->window_settings.kernel_is_hidden },
		.epoll = host->epoll,
		.keeper = host->settings.timer_keeper,
		.piece_taker = piece_taker_of(host, number),
	};

	if (settings->kind == KIND_CPU)
		budget_fit_ring(&settings->budget, settings->frequency * sampler_possible_cpus());
	selection_configure(settings->selection, &wanted.config);
	return sampler_create(&wanted, &profiler->sampler, step);
}

static int sampling_start(struct profiler *profiler, uint32_t number)
{
	const struct profiler_settings *settings = &profiler->settings;
	const struct sampler_maps *maps = sampler_maps(profiler->sampler);
	const struct kind_ops *ops = profiler->ops;
	struct finisher *finisher = &profiler->finisher;
	struct host *host = profiler->host;
	struct kind_context context = { .host = host,
					.maps = maps,
					.has_command = settings->is_of_command,
					.budget = &settings->budget,
					.counters = &profiler->counters,
					.piece_taker = piece_taker_of(host, number),
					.keeps_leaks = settings->keeps_leaks };
	int err;

	processes_add_sampler(&host->processes, number, settings->selection, maps->verdicts);
	census_choose_ids(settings->selection, settings->command, maps->chosen);
	*finisher = (struct finisher){ .host = host,
				       .sampler = number,
				       .selection = settings->selection,
				       .reserved_keys = settings->reserved_keys,
				       .hooks = &ops->sample_hooks,
				       .kind_state = ops->create ? ops->create(&context) : NULL,
				       .windows[OPEN_WINDOW] =
					       window_create(&profiler->window_settings),
				       .waiting_limit = settings->budget.waiting_samples };
	/* Records may have overflowed while the programs loaded. That gap must end before a sample.
	 */
	records_drain(&host->records, &host->timeline);
	err = sampler_start(profiler->sampler);
	if (!err && ops->start)
		err = ops->start(finisher->kind_state, finisher->windows[OPEN_WINDOW]);
	profiler->start_time = finisher->windows[OPEN_WINDOW]->started;
	profiler->name_at = clock_now() + NAMING_INTERVAL;
	if (!err)
		census_choose_names(&host->processes, number);
	return err;
}

int profiler_create(const struct profiler_settings *settings, struct namer *namer, uint32_t number,
		    struct profiler **ret, char **why)
{
	_cleanup_(profiler_destroyp) struct profiler *profiler = NEW(struct profiler);
	const char *step;
	int err;

	*profiler = (struct profiler){ .settings = *settings,
				       .ops = settings->ops ?: ops_by_kind[settings->kind],
				       .host = namer->host,
				       .namer = namer,
				       .stop_time = NEVER,
				       .max_kernel_depth = host_max_kernel_depth() };
	window_settings_make(profiler, settings->kernel_stacks && !kallsyms_is_readable());
	err = sampler_open(profiler, number, &step);
	if (!err) {
		profiler->loader = (struct runtime_loader){ .sampler = profiler->sampler,
							    .counters = &profiler->counters,
							    .notify_fd = namer->host->notify_fd };
		runtime_loader_catch_up(&profiler->loader, namer->host->runtimes.wanted);
		step = "attach the BPF programs";
		err = sampling_start(profiler, number);
	}
	if (err) {
		*why = host_explain(step, err);
		return EXIT_UNFIT_HOST;
	}
	*ret = TAKE_PTR(profiler);
	return 0;
}

void profiler_destroy(struct profiler *profiler)
{
	struct finisher *finisher;

	if (!profiler)
		return;
	finisher = &profiler->finisher;
	if (finisher->host) {
		timeline_drop_samples(&profiler->host->timeline, finisher->sampler);
		finisher_deinit(finisher);
		processes_remove_sampler(&profiler->host->processes, finisher->sampler);
	}
	window_foreach(window, finisher)
		vector_push(&profiler->closed, *window);
	vector_foreach(window, &profiler->closed) {
		namer_give_up(profiler->namer, window);
		profile_destroy(window_finish(*window));
	}
	vector_free(&profiler->closed);
	if (finisher->kind_state)
		profiler->ops->destroy(finisher->kind_state);
	labelling_deinit(&profiler->other_labels);
	runtime_loader_deinit(&profiler->loader);
	sampler_destroy(profiler->sampler);
	free(profiler);
}

/* Without the middle of the stack, the user frames would seem to have called the last frame. */
static void kernel_depth_check(const struct profiler *profiler, struct sample *sample)
{
	if (sample->record.kernel_depth < profiler->max_kernel_depth)
		return;
	sample->frames.count = sample->record.kernel_depth;
	sample->record.stop = STOP_KERNEL_TOO_DEEP;
	sample->interpreted_end.stop = STOP_NONE;
}

static bool sample_counts(struct profiler *profiler, struct sample *sample)
{
	if (profiler->state == PROFILER_NAMING ||
	    (profiler->settings.command && sample->record.pid == profiler->settings.command))
		return false;
	if (profiler->ops->accept && !sample->oom)
		return profiler->ops->accept(profiler->finisher.kind_state, sample);
	return sample->record.header.time <= profiler->stop_time;
}

void profiler_take_sample(struct profiler *profiler, struct sample *sample)
{
	if (!sample_counts(profiler, sample))
		return sample_destroy(sample);
	if (sample->record.stop == STOP_NEED_TABLE)
		profiler->last_copy_time = sample->record.header.time;
	kernel_depth_check(profiler, sample);
	finisher_take(&profiler->finisher, sample);
}

void profiler_see_event(struct profiler *profiler, const struct event *event)
{
	/* After a gap, the record of the command's exec may be among those that were lost. */
	if (event->type == EVENT_GAP ||
	    (event->type == EVENT_EXEC && event->pid == profiler->settings.command))
		profiler->settings.command = 0;
	if (event->type == EVENT_KERNEL_CODE)
		window_foreach(window, &profiler->finisher)
			namer_name_departed(*window, event);
}

static void closed_name(struct profiler *profiler, struct window *window)
{
	namer_name_kernel(profiler->namer, window);
	namer_name_files(profiler->namer, window);
	namer_name_jits(profiler->namer, window);
}

void profiler_advance(struct profiler *profiler, uint64_t now)
{
	struct finisher *finisher = &profiler->finisher;

	finisher_advance(finisher, now - MIN(now, MAX_WAIT));
	if (profiler->state == PROFILER_SAMPLING)
		runtime_loader_advance(&profiler->loader, profiler->host->runtimes.wanted, now);
	if (finisher->closing && finisher_settled_time(finisher) >= finisher->closing_time)
		closed_name(profiler, TAKE_PTR(finisher->closing));
}

static void lost_collect(struct profiler *profiler)
{
	struct lost_samples all = sampler_count(profiler->sampler, &profiler->counters);
	struct lost_samples lost = { .samples = all.samples - profiler->lost.samples,
				     .weight = all.weight - profiler->lost.weight,
				     .part = all.part - profiler->lost.part };

	window_foreach(window, &profiler->finisher)
		if (window_is_open(*window) && profiler->state == PROFILER_SAMPLING)
			window_add_lost(*window, lost);
	profiler->lost = all;
}

static void overflow_log(struct profiler *profiler)
{
	const struct counters *counters = &profiler->counters;

	if (profiler->has_logged_overflow ||
	    !(counters->waits_untracked || counters->allocations_untracked))
		return;
	profiler->has_logged_overflow = true;
	log_line("%s", profiler->ops->overflow_advice);
}

void profiler_periodic(struct profiler *profiler, uint64_t now)
{
	struct finisher *finisher = &profiler->finisher;
	struct host *host = profiler->host;

	if (profiler->ops->periodic && profiler->state == PROFILER_SAMPLING)
		profiler->ops->periodic(finisher->kind_state, finisher->windows[OPEN_WINDOW],
					finisher_settled_time(finisher));
	overflow_log(profiler);
	lost_collect(profiler);
	sampler_periodic(profiler->sampler, &host->records, &host->timeline);
	/* A module may not be there for long. */
	window_foreach(window, finisher)
		(*window)->kernel_is_due |= host->kernel_code.was_sampled_outside;
	if (now >= profiler->name_at) {
		profiler_name_open(profiler);
		profiler->name_at = now + NAMING_INTERVAL;
	}
}

double profiler_lower_rate(struct profiler *profiler, double pressure)
{
	double share = sampler_lower_rate(profiler->sampler, pressure);

	window_foreach(window, &profiler->finisher)
		(*window)->was_thinned |= share < 1 && window_is_open(*window);
	return share;
}

/* An idle file can be closed once its locations are named. */
void profiler_name_open(struct profiler *profiler)
{
	window_foreach(window, &profiler->finisher) {
		namer_name_jits(profiler->namer, *window);
		namer_name_files(profiler->namer, *window);
	}
}

/* A profiler that is stopping has a deadline of its own. */
static void closed_advance(struct profiler *profiler, struct window **window)
{
	if (profiler->state == PROFILER_SAMPLING && *window != profiler->finisher.closing)
		namer_keep_deadlines(profiler->namer, window, clock_now());
	closed_name(profiler, *window);
}

void profiler_name_closed(struct profiler *profiler)
{
	vector_foreach(window, &profiler->closed)
		closed_advance(profiler, window);
	window_foreach(window, &profiler->finisher) {
		if ((*window)->closed)
			closed_advance(profiler, window);
		else if ((*window)->kernel_is_due)
			namer_name_kernel(profiler->namer, *window);
		(*window)->kernel_is_due &= (*window)->unnamed_in_kernel.count != 0;
	}
}

bool profiler_window_is_full(const struct profiler *profiler)
{
	return window_memory(profiler->finisher.windows[OPEN_WINDOW]) >
	       profiler->window_settings.memory_limit / 4;
}

static void window_replace(struct profiler *profiler, struct window *open, uint64_t time)
{
	window_close(open, time);
	series_keys_note(open->profile, profiler->settings.series_keys);
	vector_push(&profiler->closed, open);
	profiler->finisher.windows[OPEN_WINDOW] = window_create(&profiler->window_settings);
	profiler->name_at = clock_now() + 2 * NAMING_INTERVAL;
}

void profiler_close_window(struct profiler *profiler)
{
	struct finisher *finisher = &profiler->finisher;
	struct window *window = finisher->windows[OPEN_WINDOW];
	const struct kind_ops *ops = profiler->ops;
	uint64_t now = clock_now();

	lost_collect(profiler);
	if (profiler->closed.count >= MAX_CLOSED_WINDOWS || finisher->closing)
		return;
	if (ops->close)
		ops->close(finisher->kind_state, window, now, false);
	window_replace(profiler, window, clock_now());
	finisher->closing = window;
	finisher->closing_time = ops->ends_before_close ? now : window->closed;
	profiler_name_closed(profiler);
	profiler_name_open(profiler);
}

struct profile *profiler_take(struct profiler *profiler)
{
	struct window *window = profiler->closed.count ? profiler->closed.items[0] : NULL;

	if (!window || window == profiler->finisher.closing || !window_is_named(window))
		return NULL;
	vector_remove(&profiler->closed, 0, 1);
	/* A file in use stays open, since it may be deleted before its last samples come. */
	files_close_idle(&profiler->host->files, window->started);
	malloc_trim(0);
	return profiler->ops->finish ?
		       profiler->ops->finish(profiler->finisher.kind_state, window) :
		       window_finish(window);
}

void profiler_begin_stop(struct profiler *profiler, uint64_t time)
{
	struct finisher *finisher = &profiler->finisher;

	lost_collect(profiler);
	profiler->state = PROFILER_DRAINING;
	profiler->stop_time = time;
	if (profiler->ops->close)
		profiler->ops->close(finisher->kind_state, finisher->windows[OPEN_WINDOW], time,
				     true);
}

void profiler_close_last_window(struct profiler *profiler)
{
	struct finisher *finisher = &profiler->finisher;

	finisher_advance(finisher, NEVER);
	finisher->closing = NULL;
	profiler->state = PROFILER_NAMING;
	overflow_log(profiler);
	for (size_t i = FIRST_EXTRA_WINDOW; i < FINISHER_WINDOWS; i++)
		if (window_is_open(finisher->windows[i]))
			window_close(finisher->windows[i], profiler->stop_time);
	window_replace(profiler, finisher->windows[OPEN_WINDOW], profiler->stop_time);
	profiler_name_closed(profiler);
}

bool profiler_is_named(struct profiler *profiler)
{
	window_foreach(window, &profiler->finisher)
		if ((*window)->closed && !window_is_named(*window))
			return false;
	vector_foreach(window, &profiler->closed)
		if (!window_is_named(*window))
			return false;
	return true;
}

static void window_hurry(struct namer *namer, struct window **window, bool gives_up)
{
	if (gives_up)
		namer_give_up(namer, window);
	else
		namer_hurry(namer, *window);
}

void profiler_hurry(struct profiler *profiler, bool gives_up)
{
	window_foreach(window, &profiler->finisher)
		window_hurry(profiler->namer, window, gives_up);
	vector_foreach(window, &profiler->closed)
		window_hurry(profiler->namer, window, gives_up);
	profiler_name_closed(profiler);
}

void profiler_open_extra(struct profiler *profiler, size_t slot)
{
	lost_collect(profiler);
	profiler->finisher.windows[FIRST_EXTRA_WINDOW + slot] =
		window_create(&profiler->extra_settings);
}

void profiler_close_extra(struct profiler *profiler, size_t slot)
{
	lost_collect(profiler);
	window_close(profiler->finisher.windows[FIRST_EXTRA_WINDOW + slot], clock_now());
	profiler_name_closed(profiler);
}

struct profile *profiler_take_extra(struct profiler *profiler, size_t slot)
{
	struct window **extra = &profiler->finisher.windows[FIRST_EXTRA_WINDOW + slot];

	if (!*extra || window_is_open(*extra) || !window_is_named(*extra))
		return NULL;
	return window_finish(TAKE_PTR(*extra));
}
