/* The routes that show profiles. */
#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/self.h"
#include "base/text.h"
#include "daemon/http/exchange.h"
#include "daemon/query/query_process.h"
#include "daemon/views/json_text.h"
#include "symbolize/sandbox/reader_budget.h"

#define DEFAULT_SCRAPE_SECONDS 30
#define MAX_SCRAPE_SECONDS 300

/* Added to a scrape's length, since naming may have to read a large debug file. */
#define NAMING_ALLOWANCE MINUTE

#define QUERY_SLOT_TIMEOUT (10 * SECOND)

#define BINARY "application/octet-stream"

EMBED(history_markup, "daemon/views/web/history.html");
EMBED(chart_script, "daemon/views/web/chart.js");
EMBED(daemon_script, "daemon/views/web/daemon.js");
EMBED(ranges_script, "daemon/views/web/ranges.js");
EMBED(history_script, "daemon/views/web/history.js");

static void body_take(struct exchange *exchange, char *bytes, size_t size, const char *type)
{
	exchange->body =
		(struct buffer){ .items = (uint8_t *)bytes, .count = size, .capacity = size };
	exchange->content_type = type;
}

static void host_write(struct monitor *monitor, FILE *out)
{
	LOCK_SCOPE(&monitor->lock);
	json_put_string(monitor->loop.host, out);
}

void route_home(struct exchange *exchange)
{
	char *bytes = NULL;
	size_t size = 0;
	FILE *out = xopen_memstream(&bytes, &size);

	flamegraph_write_head(out);
	fputs("</script>\n<script type=\"application/json\" id=\"host\">", out);
	host_write(exchange->monitor, out);
	fprintf(out, "</script>\n%s<script>\n%s%s", history_markup, chart_script, daemon_script);
	fprintf(out, "%s%s", ranges_script, history_script);
	flamegraph_write_tail(out);
	fclose(out);
	body_take(exchange, bytes, size, "text/html; charset=utf-8");
}

static void scrape_send(struct exchange *exchange, const struct profile *profile)
{
	char *bytes = NULL;
	size_t size = 0;
	FILE *out = xopen_memstream(&bytes, &size);

	pprof_write(profile, NULL, out);
	fclose(out);
	body_take(exchange, bytes, size, BINARY);
	exchange->file_name = "profile.pb.gz";
}

void route_scrape(struct exchange *exchange)
{
	const char *text = label_vector_find(&exchange->arguments, "seconds");
	struct scrapes *scrapes = &exchange->monitor->scrapes;
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	_cleanup_(closep) int done = eventfd(0, EFD_CLOEXEC);
	uint64_t seconds = DEFAULT_SCRAPE_SECONDS;
	int slot;

	if (text && (!text_to_u64(text, &seconds) || !seconds || seconds > MAX_SCRAPE_SECONDS))
		return exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
				       "bad seconds: give a whole number from 1 to %d",
				       MAX_SCRAPE_SECONDS);
	slot = done < 0 ? -EMFILE : scrapes_ask(scrapes, seconds * SECOND, done);
	if (slot == -ENOENT)
		return exchange_refuse(
			exchange, MHD_HTTP_NOT_FOUND,
			"CPU time is not sampled; add cpu to the daemon's --profile");
	if (slot < 0)
		return exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				       "%d profiles are being taken already; try again later",
				       MAX_EXTRA_WINDOWS);
	exchange_wait(exchange, done, clock_now() + seconds * SECOND + NAMING_ALLOWANCE);
	profile = scrapes_collect(scrapes, slot);
	if (profile)
		scrape_send(exchange, profile);
	else
		exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"the profile was not finished; try again");
}

/* The far end of @exit_pipe closes when the process ends. */
static int query_spawn(const struct exchange *exchange, const char *kind, int folder, int exit_pipe,
		       pid_t *ret)
{
	_cleanup_(vector_freep) VECTOR(char *) arguments = {};
	posix_spawn_file_actions_t actions;
	int err;

	vector_push(&arguments, xstrdup(QUERY_PROCESS_NAME));
	vector_push(&arguments, xstrdup(kind));
	vector_push(&arguments, xasprintf("%lu", monitor_helper_memory(exchange->monitor) /
							 MAX_QUERY_PROCESSES));
	vector_push(&arguments, xstrdup(exchange->is_gzipped ? "gzip" : "plain"));
	vector_foreach(argument, &exchange->arguments)
		vector_push(&arguments, xasprintf("%s=%s", argument->key, argument->value));
	vector_push(&arguments, NULL);

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, folder, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, exchange->body_fd, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, exit_pipe, STDERR_FILENO);
	err = self_spawn(arguments.items, &actions, ret);
	posix_spawn_file_actions_destroy(&actions);
	vector_foreach(argument, &arguments)
		free(*argument);
	return err;
}

static void query_refuse(struct exchange *exchange, int status, const char *message)
{
	static const unsigned int statuses[] = {
		[QUERY_FAILED] = MHD_HTTP_INTERNAL_SERVER_ERROR,
		[QUERY_IS_WRONG] = MHD_HTTP_BAD_REQUEST,
		[QUERY_IS_EMPTY] = MHD_HTTP_NOT_FOUND,
	};

	if (WIFEXITED(status) && (size_t)WEXITSTATUS(status) < ARRAY_SIZE(statuses) &&
	    text_after(message, QUERY_PREFIX))
		exchange_refuse(exchange, statuses[WEXITSTATUS(status)], "%s",
				text_after(message, QUERY_PREFIX));
	else
		exchange_refuse(
			exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
			"the answer takes too much time or memory; choose a shorter range, or use lsprofd report");
}

/* The process writes only as it ends. Its memory counts against the readers' budget. */
static int query_await(const struct exchange *exchange, pid_t pid, int exit_pipe)
{
	uint64_t deadline = clock_now() + QUERY_SECONDS * SECOND;
	struct memory_claim claim = {};
	int err;

	do {
		err = exchange_wait(exchange, exit_pipe, clock_now() + MEMORY_CHECK_INTERVAL);
		if (err == -ETIMEDOUT &&
		    !reader_budget_claim(&reader_budget, &claim, process_data_size(pid),
					 monitor_helper_memory(exchange->monitor)))
			err = -ENOBUFS;
	} while (err == -ETIMEDOUT && clock_now() < deadline);
	reader_budget_claim(&reader_budget, &claim, 0, 0);
	return err;
}

/* A child process answers, so that a large query costs the daemon no memory or time. */
static void query_serve(struct exchange *exchange, const char *kind, int folder)
{
	_cleanup_(vector_freep) struct buffer message = {};
	int pair[2] = { -1, -1 }, status = 0, err;
	pid_t pid = 0;

	exchange->body_fd = memfd_create("answer", MFD_CLOEXEC);
	err = exchange->body_fd < 0 || pipe2(pair, O_CLOEXEC) ?
		      -errno :
		      query_spawn(exchange, kind, folder, pair[1], &pid);
	closep(&pair[1]);
	if (err || pid <= 0) {
		closep(&pair[0]);
		return exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				       "cannot start a process: %s; try again later",
				       error_text(err));
	}
	err = query_await(exchange, pid, pair[0]);
	if (err)
		kill(pid, SIGKILL);
	else
		io_read_rest(pair[0], 4 * KIB, &message);
	closep(&pair[0]);
	waitpid(pid, &status, 0);
	if (err == -ENOBUFS)
		exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"other readers have taken --helper-memory-limit; try again");
	else if (status)
		query_refuse(exchange, status, buffer_string(&message));
}

static void history_serve(struct exchange *exchange, const char *kind)
{
	_cleanup_(closep) int folder = store_open_folder(exchange->monitor->store);
	uint64_t deadline = clock_now() + QUERY_SLOT_TIMEOUT;
	eventfd_t one;

	if (folder < 0)
		return exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				       "there is no history on disk; lsprofd status says why");
	while (!(exchange->has_query_slot = eventfd_read(exchange->query_slots_fd, &one) == 0))
		if (exchange_wait(exchange, exchange->query_slots_fd, deadline))
			return exchange_refuse(
				exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
				"other requests are reading the history; try again later");
	query_serve(exchange, kind, folder);
}

static void json_serve(struct exchange *exchange, const char *kind)
{
	exchange->content_type = "application/json";
	exchange->is_gzipped = exchange->takes_gzip;
	history_serve(exchange, kind);
}

void route_chart(struct exchange *exchange)
{
	json_serve(exchange, QUERY_CHART);
}

void route_stacks(struct exchange *exchange)
{
	json_serve(exchange, QUERY_STACKS);
}

void route_causes(struct exchange *exchange)
{
	json_serve(exchange, QUERY_CAUSES);
}

void route_download(struct exchange *exchange)
{
	exchange->content_type = BINARY;
	exchange->file_name = "history.pb.gz";
	history_serve(exchange, QUERY_PPROF);
}
