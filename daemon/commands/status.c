/* lsprofd status */
#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/commands/commands.h"
#include "daemon/common/json.h"
#include "daemon/http/address.h"
#include "daemon/http/server.h"
#include "daemon/run/setup.h"
#include "daemon/store/folder.h"
#include "proto/profile/quantity.h"

#define TIMEOUT_SECONDS 5L
#define MAX_RESPONSE (64 * KIB)

/* The answer to HTTP/1.0 has no chunks, and ends with the connection. So a host needs no libcurl.
 */
static int answer_fetch(const struct address *address, struct buffer *ret)
{
	static const char request[] = "GET " STATUS_ROUTE " HTTP/1.0\r\nHost: localhost\r\n\r\n";
	_cleanup_(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (const struct sockaddr *)&address->storage, address->size) ||
	    send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
		return -errno;
	return io_read_rest(fd, MAX_RESPONSE, ret);
}

/* Returns a negative errno. */
static int status_fetch(const char *path, json_t **ret)
{
	_cleanup_(closep) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct address address = address_in_folder(folder, HISTORY_SOCKET);
	_cleanup_(vector_freep) struct buffer answer = {};
	const char *body;
	int err;

	if (folder < 0 || faccessat(folder, HISTORY_SOCKET, W_OK, AT_EACCESS))
		return -errno;
	err = answer_fetch(&address, &answer);
	if (err)
		return err == -ECONNREFUSED ? -ENOENT : err == -EAGAIN ? -ETIMEDOUT : err;
	body = strstr(buffer_string(&answer), "\r\n\r\n");
	*ret = body ? json_loads(body, 0, NULL) : NULL;
	return json_is_object(*ret) ? 0 : -EBADMSG;
}

static double seconds_since(double time)
{
	return MAX((double)clock_read(CLOCK_REALTIME) / SECOND - time, 0);
}

static struct phrase age(double time)
{
	uint64_t seconds = (uint64_t)seconds_since(time), minutes = seconds / 60,
		 hours = minutes / 60;
	struct phrase phrase;

	if (hours >= 24)
		snprintf(phrase.text, sizeof(phrase.text), "%lud%luh", hours / 24, hours % 24);
	else if (hours)
		snprintf(phrase.text, sizeof(phrase.text), "%luh%lum", hours, minutes % 60);
	else if (minutes)
		snprintf(phrase.text, sizeof(phrase.text), "%lum%lus", minutes, seconds % 60);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%lus", seconds);
	return phrase;
}

static _printf_(2) void row(const char *title, const char *format, ...)
{
	_cleanup_(vector_freep) struct buffer inert = {};
	_cleanup_(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	text_append_inert(&inert, text, 4 * KIB);
	printf("  %-9s %s\n", title, buffer_string(&inert));
}

/* Lists the counts that are not 0, if there are any. */
static void counts_row(const char *title, json_t *counts)
{
	_cleanup_(vector_freep) struct buffer list = {};
	const char *name;
	json_t *count;

	json_object_foreach(counts, name, count)
		if (json_integer_value(count))
			buffer_printf(&list, "%s%lld %s", list.count ? ", " : "",
				      json_integer_value(count), name);
	if (list.count)
		row("", "%s: %s", title, buffer_string(&list));
}

static void history_show(const json_t *history)
{
	double oldest = json_number_at(history, "oldest");

	row("history", "%.0f windows in %s, %.1f MiB%s%s", json_number_at(history, "windows"),
	    json_text_at(history, "state_dir"), json_number_at(history, "bytes") / MIB,
	    oldest ? ", over the last " : "", oldest ? age(oldest).text : "");
	if (*json_text_at(history, "error"))
		row("", "%s", json_text_at(history, "error"));
	if (json_number_at(history, "windows_in_memory") || json_number_at(history, "windows_lost"))
		row("", "%.0f windows are only in memory, and %.0f were never written",
		    json_number_at(history, "windows_in_memory"),
		    json_number_at(history, "windows_lost"));
}

static void push_show(const json_t *push)
{
	double success = json_number_at(push, "last_success"),
	       failure = json_number_at(push, "last_failure");

	if (!*json_text_at(push, "url"))
		return row("push", "no url is set");
	row("push", "to %s, by the protocol %s", json_text_at(push, "url"),
	    json_text_at(push, "protocol"));
	row("", "%.0f windows delivered, %.0f waiting; last success %s%s",
	    json_number_at(push, "delivered"), json_number_at(push, "waiting"),
	    success ? age(success).text : "never", success ? " ago" : "");
	counts_row("given up", json_at(push, "lost"));
	if (failure)
		row("", "last failure %s ago: %s", age(failure).text,
		    json_text_at(push, "last_error"));
}

static void limit_show(const json_t *limit)
{
	double used = 100 * json_number_at(limit, "recent_ratio"),
	       most = 100 * json_number_at(limit, "ratio");

	if (most)
		row("", "%.2f%% of the machine in the last minute, of %.3g%% that %s allows", used,
		    most, json_is_true(json_at(limit, "is_quota")) ? "its cgroup" : "cpu-limit");
	else if (limit)
		row("", "%.2f%% of the machine in the last minute, with no limit", used);
	if (*json_text_at(limit, "effect"))
		row("limited", "in the last 15 s, %s", json_text_at(limit, "effect"));
}

static void cost_show(const json_t *cost, const json_t *limit, double uptime)
{
	double daemon = json_number_at(cost, "cpu_seconds.daemon"),
	       helpers = json_number_at(cost, "cpu_seconds.helpers"),
	       bpf = json_number_at(cost, "cpu_seconds.bpf");
	double own = json_number_at(cost, "memory_bytes.daemon") / MIB,
	       kernel = (json_number_at(cost, "memory_bytes.bpf_maps") +
			 json_number_at(cost, "memory_bytes.perf_buffers")) /
			MIB;

	row("cpu", "%.2f%% of one CPU since the start: daemon %.1f s, helpers %.1f s, BPF %.1f s",
	    100 * (daemon + helpers + bpf) / MAX(uptime, 1), daemon, helpers, bpf);
	limit_show(limit);
	row("memory", "%.0f MiB of %.0f, with %.0f in BPF maps and perf buffers; helpers %.0f MiB",
	    own + kernel, json_number_at(cost, "memory_limit_bytes") / MIB, kernel,
	    json_number_at(cost, "memory_bytes.helpers") / MIB);
}

static void kinds_show(const json_t *list)
{
	_cleanup_(vector_freep) struct buffer text = {};

	for (size_t i = 0; i < json_array_size(list); i++)
		buffer_printf(&text, "%s%s", i ? ", " : "",
			      json_string_value(json_array_get(list, i)) ?: "");
	row("profiles", "%s", text.count ? buffer_string(&text) : "cpu");
}

static void status_show(const json_t *status)
{
	const json_t *sampling = json_at(status, "sampling");
	bool is_healthy = json_is_true(json_at(status, "healthy"));
	bool is_degraded = json_is_true(json_at(status, "degraded"));
	double rate = json_number_at(sampling, "actual_frequency_hz");
	const char *working = is_degraded ? "degraded" : "healthy";

	printf("lsprofd is %s, as process %.0f for %s.\n", is_healthy ? working : "NOT healthy",
	       json_number_at(status, "pid"), age(json_number_at(status, "started")).text);
	if (!is_healthy)
		row("trouble", "%s", json_text_at(status, "trouble"));
	if (is_degraded)
		row("degraded", "%s", json_text_at(status, "quality.trouble"));
	if (*json_text_at(status, "reload_error"))
		row("reload", "refused: %s", json_text_at(status, "reload_error"));
	kinds_show(json_object_get(sampling, "profiles"));
	row("sampling", "%.0f Hz on %.0f CPUs, in windows of %g s",
	    json_number_at(sampling, "frequency_hz"), json_number_at(sampling, "cpus"),
	    json_number_at(sampling, "interval_seconds"));
	if (rate && rate < json_number_at(sampling, "frequency_hz"))
		row("", "lowered to %.3g Hz for now, by the CPU limit", rate);
	if (!json_number_at(sampling, "samples"))
		row("", "0 samples so far");
	else
		row("", "%.0f samples, %.1f%% whole stacks, %.0f lost",
		    json_number_at(sampling, "samples"),
		    100 * json_number_at(sampling, "whole_ratio"),
		    json_number_at(sampling, "lost"));
	if (json_at(status, "quality") && json_number_at(sampling, "samples"))
		row("", "%.1f%% whole stacks in the last 30 s",
		    100 * json_number_at(status, "quality.whole_ratio"));
	counts_row("truncated", json_at(sampling, "truncated"));
	history_show(json_at(status, "history"));
	push_show(json_at(status, "push"));
	cost_show(json_at(status, "cost"), json_at(status, "cpu_limit"),
		  seconds_since(json_number_at(status, "started")));
}

static char *failure_explain(const char *state_dir, int err)
{
	if (err == -ENOENT)
		return xasprintf("no daemon answers in %s; start it, or give its --state-dir",
				 state_dir);
	return xasprintf("cannot ask the daemon in %s: %s; %s", state_dir, error_text(err),
			 err == -EACCES ? "run this as root, or in the daemon's group" :
					  "look at its log");
}

int status_run(const struct options *options)
{
	_cleanup_(freep) char *path = xasprintf("%s/" HISTORY_FOLDER, options->state_dir),
			      *why = NULL;
	json_auto_t *status = NULL;
	int err = status_fetch(path, &status);

	if (err) {
		why = failure_explain(options->state_dir, err);
		json_decref(status);
		status = json_pack("{so,sb,so}", "running",
				   err == -ENOENT ? json_false() : json_null(), "healthy", false,
				   "trouble", json_inert(why));
	}
	if (options->json)
		json_print(status);
	else if (!err)
		status_show(status);
	if (err)
		return fail(EXIT_FAILED, "%s", why);
	return json_is_true(json_at(status, "healthy")) ? 0 : EXIT_FAILED;
}
