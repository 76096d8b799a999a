/* lsprofd top. This thread samples, and leaves all output to another, since a reader may block. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/commands/command.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/output.h"
#include "daemon/commands/relay.h"
#include "daemon/kinds/early_runtime.h"
#include "daemon/kinds/heap/preload.h"
#include "daemon/limit/limiter.h"
#include "daemon/live/display.h"
#include "daemon/run/setup.h"
#include "daemon/run/signals.h"
#include "daemon/views/explain.h"

#define NAMING_TIMEOUT (5 * SECOND)

/* After a signal, the display has this long to end. */
#define DISPLAY_GRACE (2 * SECOND)

struct top {
	struct options *options;
	struct account account;
	struct signals signals;
	struct command command;
	atomic_bool has_command_failed;
	struct relay relay;
	struct profiler_settings settings;
	struct pipeline *pipeline;
	struct profiler *profiler;
	struct buffer title;
	bool has_had_window;

	struct screen screen;
	struct mailbox mailbox;
	struct display display;
	pthread_t thread;
	int display_done; /* an eventfd */
	int display_status;
};

static void top_deinit(struct top *top)
{
	pipeline_destroy(top->pipeline);
	log_divert(NULL);
	screen_close(&top->screen);
	command_deinit(&top->command);
	relay_deinit(&top->relay);
	mailbox_deinit(&top->mailbox);
	closep(&top->display_done);
	vector_free(&top->title);
	signals_deinit(&top->signals);
	account_deinit(&top->account);
}

static void globs_describe(const char *name, const struct string_vector *globs, struct buffer *out)
{
	vector_foreach(glob, globs)
		buffer_printf(out, ", %s %s", name, *glob);
}

static void title_make(const struct top *top, struct buffer *out)
{
	const struct options *options = top->options;
	const struct selection *selection = &options->selection;

	if (top->command.is_subject)
		buffer_printf(out, "%s on ", text_base_name(options->command[0]));
	buffer_append_string(out, label_vector_find(&options->labels, "host"));
	if (top->command.is_subject)
		return;
	vector_foreach(pid, &selection->pids)
		buffer_printf(out, pid == selection->pids.items ? ", pid %u" : ",%u", *pid);
	vector_foreach(tid, &selection->tids)
		buffer_printf(out, tid == selection->tids.items ? ", tid %u" : ",%u", *tid);
	globs_describe("comm", &selection->wanted.comms, out);
	globs_describe("exe", &selection->wanted.executables, out);
	globs_describe("service", &selection->wanted.services, out);
	globs_describe("unit", &selection->wanted.units, out);
	globs_describe("pod", &selection->wanted.pods, out);
	globs_describe("container", &selection->wanted.containers, out);
	if (selection->wanted.cgroups.count)
		buffer_append_string(out, ", by cgroup");
}

static void profile_save(void *context, const struct profile *profile)
{
	_cleanup_(output_deinit) struct output output = {};
	const struct top *top = context;

	if (!output_open_here(&output, format_by_name("pprof"), &top->account) &&
	    !output_write(&output, profile, (struct view){}))
		log_info("saved %s", output.path);
}

/* The output of a command that has failed says why, so it waits until after the tables. */
static void command_output_release(void *context)
{
	const struct top *top = context;

	if (!top->has_command_failed)
		relay_flush(&top->relay, -1);
}

/* CMD shares neither the screen and its keys, nor a pipe that has the tables. */
static int command_attach(struct top *top)
{
	_cleanup_(closep) int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int streams[] = { -1, STDERR_FILENO, -1 }, status;

	if (top->display.screen) {
		int err = null < 0 ? -errno : relay_start(&top->relay, &top->account);

		if (err)
			return fail(
				EXIT_FAILED,
				"cannot take the command's output: %s; raise the limits on processes and descriptors",
				error_text(err));
		streams[STDIN_FILENO] = isatty(STDIN_FILENO) ? null : -1;
		streams[STDERR_FILENO] = isatty(STDERR_FILENO) ? top->relay.input : -1;
		streams[STDOUT_FILENO] = isatty(STDERR_FILENO) ? top->relay.input : STDERR_FILENO;
	}
	status =
		command_prepare(&top->command, top->options, &top->account, &top->signals, streams);
	top->settings.command = top->command.pid;
	closep(&top->relay.input);
	return status;
}

static int prepare(struct top *top)
{
	struct options *options = top->options;
	struct budget *budget = &top->settings.budget;
	struct display *display = &top->display;
	int status;

	if (account_find(options->user, &top->account))
		return fail(EXIT_USAGE, "no user is called %s; give --user a name or an id",
			    options->user);
	status = setup_check(options);
	if (status)
		return status;
	if (options_take_kind(options, KIND_HEAP) && preload_is_missing(&options->selection))
		return fail(
			EXIT_FAILED,
			"that process has not loaded the heap library; take a snapshot with --once, or %s",
			preload_advice().text);
	top->settings = setup_profiler(options, options_first_kind(options));
	*display = (struct display){
		.mailbox = &top->mailbox,
		.filter = options->query.filter,
		.view = options->view,
		/* Windows are never quite an interval long. */
		.bounds = { .span = RECENT_WINDOWS * options->interval + options->interval / 2,
			    .memory_limit = budget->window / 4 + budget->unwritten_windows },
		.save = profile_save,
		.screen_left = command_output_release,
		.context = top,
	};
	display->view.keys = &options->query.keys;
	/* The rest is for the recent windows, and for the merged copies that the display makes. */
	budget->window /= 2;
	top->display_done = eventfd(0, EFD_CLOEXEC);
	if (top->display_done < 0 || mailbox_init(&top->mailbox, display->bounds) ||
	    signals_init(&top->signals))
		return fail(EXIT_FAILED, "cannot open a descriptor; raise ulimit -n");
	display->screen = screen_open(&top->screen) ? &top->screen : NULL;
	status = options->command ? command_attach(top) : 0;
	title_make(top, &top->title);
	display->title = buffer_string(&top->title);
	return status;
}

static void *display_main(void *context)
{
	struct top *top = context;

	top->display_status = display_run(&top->display);
	eventfd_write(top->display_done, 1);
	return NULL;
}

static int start(struct top *top)
{
	_cleanup_(freep) char *why = NULL;
	int status = setup_pipeline(top->options, setup_host(top->options, top->signals.fd),
				    &top->pipeline, &why);

	if (!status && top->options->command)
		command_prepare_runtime(&top->command, top->pipeline);
	else if (!status)
		early_runtimes_of_processes(&top->settings.selection->pids, top->pipeline);
	status = status ?: pipeline_add(top->pipeline, &top->settings, &top->profiler, &why);
	if (status)
		return fail(status, "%s", why);
	status = top->options->command ? command_start(&top->command) : 0;
	if (status)
		return status;
	log_divert(&top->mailbox.sink);
	if (io_watch_edges(pipeline_host(top->pipeline)->epoll, top->display_done) ||
	    pthread_create(&top->thread, NULL, display_main, top))
		return fail(EXIT_FAILED, "cannot start a thread; raise the limit on processes");
	pthread_setname_np(top->thread, "lsprofd-show");
	return 0;
}

/* Waits until @deadline at most, and for a signal. */
static bool display_has_ended(const struct top *top, uint64_t deadline)
{
	struct pollfd fds[] = { { .fd = top->display_done, .events = POLLIN },
				{ .fd = top->signals.fd, .events = POLLIN } };

	poll(fds, ARRAY_SIZE(fds), clock_timeout_ms(deadline));
	return fds[0].revents;
}

static void alive_list(struct top *top, const struct selection *selection,
		       struct selected_processes *ret)
{
	selected_list(&pipeline_host(top->pipeline)->processes, selection,
		      sampler_maps(top->profiler->sampler)->chosen, ret);
}

/* Only a selection by ids can run out: a name may fit a process that is yet to start. */
static bool selection_has_ended(struct top *top)
{
	const struct selection *selection = top->settings.selection;
	struct selection ids = { .pids = selection->pids, .tids = selection->tids };
	_cleanup_(vector_freep) struct selected_processes alive = {};

	if (top->options->command || selection_is_everything(&ids) ||
	    !selection_is_everything(&(struct selection){ .wanted = selection->wanted }))
		return false;
	alive_list(top, &ids, &alive);
	return !alive.count;
}

/* Returns false if no sample can come any more. */
static bool windows_send(struct top *top)
{
	const struct selection *selection = top->settings.selection;

	for (struct profile *taken; (taken = profiler_take(top->profiler));) {
		_cleanup_(profile_destroyp) struct profile *window = taken;
		_cleanup_(vector_freep) struct selected_processes alive = {};

		if (!profile_sample_count(window) && selection_has_ended(top)) {
			log_info("the chosen processes have ended");
			return false;
		}
		if (!profile_sample_count(window) && !top->has_had_window &&
		    !top->command.is_subject && !selection_is_everything(selection)) {
			alive_list(top, selection, &alive);
			explain_no_samples(selection, top->settings.kind, &alive);
		}
		top->has_had_window = true;
		mailbox_send(&top->mailbox, TAKE_PTR(window));
	}
	return true;
}

static void survivors_explain(struct top *top)
{
	_cleanup_(vector_freep) struct selected_processes alive = {};

	if (top->command.is_subject && top->command.has_ended && WIFEXITED(top->command.status))
		alive_list(top, top->settings.selection, &alive);
	if (alive.count)
		explain_survivors(top->options->command[0], &alive);
}

static enum ending sample(struct top *top, uint64_t end)
{
	uint64_t interval = top->options->interval, due = top->profiler->start_time + interval;
	struct limiter limiter = {};

	for (uint64_t now = clock_now(); now < end; now = clock_now()) {
		if (signals_poll(&top->signals) || display_has_ended(top, 0))
			return ENDING_AT_ONCE;
		if (command_has_ended(&top->command))
			break;
		if (now >= due) {
			profiler_close_window(top->profiler);
			due = now + interval - (now - due) % interval;
		}
		pipeline_turn(top->pipeline, MIN(due, end));
		limiter_step_briefly(&limiter, setup_cpu_limit(top->options), top->pipeline);
		if (!windows_send(top))
			return ENDING_LAST_WINDOW;
	}
	profiler_begin_stop(top->profiler, clock_now());
	pipeline_finish_stop(top->pipeline, NAMING_TIMEOUT);
	windows_send(top);
	survivors_explain(top);
	top->has_command_failed = top->command.has_ended && top->command.status;
	return ENDING_TIME_IS_UP;
}

/* A slow reader gets all the time that it needs, until a signal comes. */
static void display_await(struct top *top, uint64_t end)
{
	uint64_t deadline = NEVER;

	do {
		signals_poll(&top->signals);
		if (top->signals.received && deadline == NEVER) {
			mailbox_end(&top->mailbox, ENDING_AT_ONCE);
			deadline = clock_now() + DISPLAY_GRACE;
		} else if (clock_now() >= end) {
			mailbox_end(&top->mailbox, ENDING_TIME_IS_UP);
			end = NEVER;
		} else if (clock_now() >= deadline) {
			screen_leave();
			signals_die_by(top->signals.received);
			/* The first process of a PID namespace outlives its own signals. */
			_exit(EXIT_FAILED);
		}
	} while (!display_has_ended(top, MIN(deadline, end)));
	pthread_join(top->thread, NULL);
}

static int watch(struct top *top)
{
	uint64_t duration = top->options->duration;
	uint64_t end = duration ? top->profiler->start_time + duration : NEVER;
	struct counters counters;

	mailbox_end(&top->mailbox, sample(top, end));
	counters = pipeline_counters(top->pipeline);
	/* A screen may stay up for long after the last window. */
	pipeline_destroy(TAKE_PTR(top->pipeline));
	display_await(top, end);
	log_divert(NULL);
	screen_close(&top->screen);
	if (top->options->stats)
		counters_write(&counters, stderr);
	if (top->options->command && !command_has_ended(&top->command) && !top->signals.received)
		log_info("%s runs on, and lsprofd exits when it does; Ctrl-C interrupts it",
			 top->options->command[0]);
	return top->display_status ?: command_check_preload(&top->command, &counters);
}

int top_run(struct options *options)
{
	_cleanup_(top_deinit) struct top top = { .options = options,
						 .signals.fd = -1,
						 .relay = { .input = -1, .control = -1 },
						 .screen = { .fd = -1, .signals = -1 },
						 .mailbox.fd = -1,
						 .display_done = -1 };
	int status = prepare(&top) ?: start(&top) ?: watch(&top);

	if (!options->command)
		return status;
	status = command_finish(&top.command, &top.signals, status);
	/* The command's SIGCHLD must not cut the wait for its last lines short. */
	signals_poll(&top.signals);
	relay_flush(&top.relay, top.signals.fd);
	return status;
}
