/* lsprofd check */
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/commands/check_process.h"
#include "daemon/commands/commands.h"
#include "daemon/kernel/prerequisites.h"
#include "daemon/run/setup.h"
#include "symbolize/names/kallsyms.h"

#define TEST_FREQUENCY 199
#define TEST_SAMPLES 10
#define TEST_STEP (20 * MILLISECOND)
#define TEST_TIMEOUT (10 * SECOND)

struct check {
	struct options *options;
	json_t *findings;
	int status;    /* of the first failure */
	char *failure; /* its message */
	bool host_is_fit;
	int oom_error;
	struct profile *sample; /* or NULL */
};

static void check_deinit(struct check *check)
{
	json_decref(check->findings);
	free(check->failure);
	profile_destroy(check->sample);
}

static _printf_(4) void finding_add(struct check *check, const char *name, const char *result,
				    const char *format, ...)
{
	_cleanup_(freep) char *text = NULL;
	bool has_fix = text_equal(result, "failed") || text_equal(result, "warning");
	va_list arguments;
	char *fix = NULL;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	/* Every message ends with its fix, after a semicolon. */
	for (char *at = text; has_fix && (at = strstr(at, "; ")); at++)
		fix = at;
	if (fix)
		*fix = 0;
	json_array_append_new(check->findings,
			      json_pack("{ss,ss,so,so}", "name", name, "result", result, "detail",
					json_inert(text), "fix", json_inert(fix ? fix + 2 : NULL)));
}

/* Records @why, unless it is NULL, as a failure, and takes ownership. Returns whether it did. */
static bool has_failed(struct check *check, const char *name, int status, char *why)
{
	if (!why)
		return false;
	finding_add(check, name, "failed", "%s", why);
	check->host_is_fit &= status != EXIT_UNFIT_HOST;
	if (check->status) {
		free(why);
	} else {
		check->status = status;
		check->failure = why;
	}
	return true;
}

static void configuration_check(struct check *check)
{
	_cleanup_(vector_freep) struct buffer files = {};
	const struct options *options = check->options;

	vector_foreach(path, &options->config_files)
		buffer_printf(&files, "%s%s", files.count ? ", " : "", *path);
	if (!has_failed(check, "configuration", EXIT_USAGE,
			options->error ? xstrdup(options->error) : NULL))
		finding_add(check, "configuration", "ok", "%s",
			    files.count ? buffer_string(&files) : "no file was read");
}

static void host_check(struct check *check, const struct utsname *name)
{
	if (!has_failed(check, "kernel", EXIT_UNFIT_HOST,
			host_kernel_obstacle(check->options->allow_unsafe_kernel)))
		finding_add(check, "kernel", "ok", "Linux %s on %s", name->release, name->machine);
	if (!has_failed(check, "btf", EXIT_UNFIT_HOST, host_btf_obstacle()))
		finding_add(check, "btf", "ok", BTF_PATH);
	if (!has_failed(check, "capabilities", EXIT_UNFIT_HOST, host_privilege_obstacle()))
		finding_add(check, "capabilities", host_shortcoming() ? "warning" : "ok", "%s",
			    host_shortcoming() ?:
				    host_pid_namespace() ?
				    "enough for this PID namespace and those below it" :
				    "enough for every process");
	if (kallsyms_is_readable())
		finding_add(check, "kallsyms", "ok", "kernel frames have names");
	else
		finding_add(check, "kallsyms", "warning", HIDDEN_KERNEL_ADVICE);
}

static __attribute__((noinline)) void test_work(void)
{
	for (uint64_t end = clock_now() + TEST_STEP; clock_now() < end;)
		;
}

/* Profiles only this thread, whatever the configuration selects. */
static char *sample_take(struct check *check, struct counters *ret)
{
	_cleanup_(pipeline_destroyp) struct pipeline *pipeline = NULL;
	_cleanup_(closep) int wake_fd = eventfd(0, EFD_CLOEXEC);
	struct profiler_settings settings =
		setup_profiler(check->options, options_first_kind(check->options));
	struct host_settings host = setup_host(check->options, wake_fd);
	struct profiler *profiler;
	uint64_t deadline;
	char *why = NULL;

	settings.kind = KIND_CPU;
	settings.kernel_stacks = !check->options->no_kernel;
	settings.frequency = MIN(TEST_FREQUENCY, host_max_frequency());
	settings.selection = &(struct selection){ .tids = { &(uint32_t){ getpid() }, 1, 1 } };
	host.names.search_interval = MINUTE;
	if (pipeline_create(&host, &pipeline, &why) ||
	    pipeline_add(pipeline, &settings, &profiler, &why))
		return why;
	check->oom_error = sampler_maps(profiler->sampler)->oom_error;
	/* Else the helper would need CAP_SYS_PTRACE. This process holds no stack but its own. */
	prctl(PR_SET_DUMPABLE, 1);
	deadline = clock_now() + TEST_TIMEOUT;
	while (pipeline_counters(pipeline).samples < TEST_SAMPLES && clock_now() < deadline) {
		test_work();
		pipeline_turn(pipeline, 0);
	}
	profiler_begin_stop(profiler, clock_now());
	pipeline_finish_stop(pipeline, 2 * TEST_TIMEOUT);
	prctl(PR_SET_DUMPABLE, 0);
	check->sample = profiler_take(profiler);
	*ret = pipeline_counters(pipeline);
	if (!ret->samples)
		return xstrdup(
			"the timers gave no sample; check that this kernel and its hypervisor support perf's cpu-clock event");
	return ret->stops[STOP_WHOLE] ?
		       NULL :
		       xstrdup("no stack of lsprofd itself was whole; look for the reason with lsprofd --stats -- sh -c 'yes | head -c 1G >/dev/null'");
}

static void sample_check(struct check *check)
{
	struct counters counters = {};

	if (!check->host_is_fit || check->options->error)
		finding_add(check, "sample", "skipped", "not tried");
	else if (!has_failed(check, "sample", EXIT_UNFIT_HOST, sample_take(check, &counters)))
		finding_add(check, "sample", "ok", "%lu samples of this check, %.1f%% whole stacks",
			    counters.samples, counters_whole_share(&counters));
}

static void oom_check(struct check *check)
{
	if (!check->sample)
		finding_add(check, "oom", "skipped", "not tried");
	else if (check->oom_error)
		finding_add(
			check, "oom", "warning",
			"OOM kills are not recorded, since their tracepoints cannot be attached: %s; boot a kernel that has oom/mark_victim and signal/signal_generate",
			error_text(check->oom_error));
	else
		finding_add(check, "oom", "ok", "OOM kills are recorded");
}

/* Loads and attaches the programs of memory profiles, for this process alone. */
static char *memory_try(struct check *check)
{
	_cleanup_(pipeline_destroyp) struct pipeline *pipeline = NULL;
	_cleanup_(closep) int wake_fd = eventfd(0, EFD_CLOEXEC);
	struct profiler_settings settings = setup_profiler(check->options, KIND_MEMORY);
	struct host_settings host = setup_host(check->options, wake_fd);
	struct selection own = { .tids = { &(uint32_t){ getpid() }, 1, 1 } };
	struct profiler *profiler;
	char *why = NULL;

	settings.selection = &own;
	if (!pipeline_create(&host, &pipeline, &why))
		pipeline_add(pipeline, &settings, &profiler, &why);
	pipeline_destroy(TAKE_PTR(pipeline));
	return why;
}

static void memory_check(struct check *check)
{
	if (check->sample && options_take_kind(check->options, KIND_MEMORY) &&
	    !has_failed(check, "memory profile", EXIT_UNFIT_HOST, memory_try(check)))
		finding_add(check, "memory profile", "ok", "its programs load and attach");
}

static void push_check(struct check *check)
{
	const struct endpoint *endpoint = &check->options->endpoint;
	const char *url = endpoint->parts[ENDPOINT_URL];

	if (!url && !endpoint->protocol->is_otlp && getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
		finding_add(check, "push", "skipped",
			    "no url is set; OTEL_EXPORTER_OTLP_ENDPOINT needs an OTLP --protocol");
	else if (check->status || !url ||
		 (check->options->has_own_selection && check->options->selection.pids.count))
		finding_add(check, "push", "skipped",
			    check->status || url ? "not tried" : "no url is set");
	else if (!has_failed(check, "push", EXIT_FAILED, push_once(endpoint, check->sample)))
		finding_add(check, "push", "ok", "%.*s took those samples, labelled mode=check",
			    endpoint_shown_length(url), url);
}

static int processes_check(const struct options *options, json_t *processes)
{
	_cleanup_(freep) char *cache = setup_cache_path(options),
			      *downloads = realpath(cache, NULL);
	struct debug_places places = { options->debug_folders, downloads };
	int status = 0;

	vector_foreach(pid, &options->selection.pids)
		status = check_process(*pid, options->helper_memory_limit, &places, processes) ?:
				 status;
	return status;
}

static void findings_print(const struct check *check, const struct utsname *name)
{
	if (check->sample && check->host_is_fit)
		printf("This host can be profiled: Linux %s on %s, at up to %lu Hz.\n",
		       name->release, name->machine, host_max_frequency());
	else if (!check->host_is_fit)
		puts("This host cannot be profiled.");
	for (size_t i = 0; i < json_array_size(check->findings); i++) {
		const json_t *finding = json_array_get(check->findings, i);

		printf("  %-8s %-14s %s\n", json_text_at(finding, "result"),
		       json_text_at(finding, "name"), json_text_at(finding, "detail"));
		if (*json_text_at(finding, "fix"))
			printf("  %-8s %-14s fix: %s\n", "", "", json_text_at(finding, "fix"));
	}
}

int check_run(struct options *options)
{
	_cleanup_(check_deinit) struct check check = { .options = options,
						       .findings = json_array(),
						       .host_is_fit = true };
	json_auto_t *processes = json_array(), *all = NULL;
	int status = options->has_own_selection ? setup_check_ids(options) : 0;
	struct utsname name;

	if (status)
		return status;
	uname(&name);
	configuration_check(&check);
	if (!options->config_only) {
		host_check(&check, &name);
		sample_check(&check);
		oom_check(&check);
		memory_check(&check);
		push_check(&check);
	}
	if (check.sample && check.host_is_fit && options->has_own_selection)
		status = processes_check(options, processes);
	status = check.status ?: status;

	all = json_pack("{sb,si,sO,sO}", "ok", !status, "status", status, "checks", check.findings,
			"processes", processes);
	if (options->json)
		json_print(all);
	else
		findings_print(&check, &name);
	for (size_t i = 0; !options->json && i < json_array_size(processes); i++)
		check_process_print(json_array_get(processes, i));
	fflush(stdout);
	return check.failure ? fail(status, "%s", check.failure) : status;
}
