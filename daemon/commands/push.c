/* lsprofd push: the daemon's sender, over a backlog of its own that is never saved. */
#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/push_inputs.h"
#include "daemon/delivery/http.h"
#include "daemon/delivery/sender.h"
#include "daemon/run/signals.h"
#include "proto/profile/quantity.h"

#define DEFAULT_MEMORY_LIMIT GIB

/* How long failures may go on unbroken: transient ones, and permanent ones. */
#define OUTAGE_DEADLINE (2 * MINUTE)
#define ERROR_DEADLINE (3 * SECOND)

/* How long requests in flight are awaited after a signal. */
#define STOP_DEADLINE (3 * SECOND)

#define PROGRESS_INTERVAL (10 * SECOND)

struct push {
	struct push_inputs inputs;
	struct sender sender;
	struct signals signals;
	const char *noun;
};

static void push_deinit(struct push *push)
{
	sender_deinit(&push->sender);
	push_inputs_deinit(&push->inputs);
	signals_deinit(&push->signals);
}

static uint64_t sent_count(const struct push *push)
{
	const uint64_t *results = push->sender.backlog.results;

	return results[WINDOW_DELIVERED] + results[WINDOW_EMPTY];
}

/* The time that the inputs still in the backlog cover. */
static struct phrase backlog_dates(const struct push *push)
{
	_cleanup_(vector_freep) struct window_files files = {};
	struct time_range extent;

	vector_foreach(window, &push->sender.backlog.windows)
		vector_push(&files, push->inputs.items[window->sequence].window);
	extent = history_extent(&files);
	return dates_format(extent.since, extent.until);
}

/* Only a new failure ends the command, so a pause that the server asks for is waited out. */
static bool should_give_up(const struct sender *sender)
{
	enum outcome outcome = sender->report.outcome;
	bool is_error = outcome == OUTCOME_MISDIRECTED || outcome == OUTCOME_REFUSED ||
			!sender->was_answered;

	return sender->failing_since && sender->failed_at - sender->failing_since >
						(is_error ? ERROR_DEADLINE : OUTAGE_DEADLINE);
}

static void backlog_send(struct push *push)
{
	struct sender *sender = &push->sender;
	uint64_t progress_at = clock_now() + PROGRESS_INTERVAL, stop_at = NEVER;

	for (;;) {
		uint64_t again_at = NEVER;

		sender_receive(sender, 0, clock_now());
		if (signals_poll(&push->signals) || should_give_up(sender))
			stop_at = MIN(stop_at, clock_now() + STOP_DEADLINE);
		if (stop_at == NEVER)
			again_at = sender_send(sender, clock_now());
		if (!sender->backlog.windows.count || clock_now() >= stop_at ||
		    (stop_at != NEVER && !sender->traffic.requests))
			return;
		if (clock_now() >= progress_at) {
			log_info("%lu of %zu %s so far", sent_count(push), push->inputs.count,
				 push->noun);
			progress_at = clock_now() + PROGRESS_INTERVAL;
		}
		http_wait(sender->transport, push->signals.fd,
			  MIN(MIN(again_at, stop_at), progress_at));
	}
}

static bool backlog_is_too_old(const struct push *push)
{
	uint64_t max_age = push->sender.endpoint.protocol->max_age;

	vector_foreach(window, &push->sender.backlog.windows)
		if (push->inputs.items[window->sequence].window.time + max_age >
		    clock_read(CLOCK_REALTIME))
			return false;
	return max_age;
}

static void leftovers_explain(const struct push *push)
{
	const struct push_report *report = &push->sender.report;
	const struct backlog *backlog = &push->sender.backlog;
	bool is_interrupted = push->signals.received;

	vector_foreach(window, &backlog->windows)
		if (push->inputs.items[window->sequence].path)
			log_line("%s: not pushed%s", push->inputs.items[window->sequence].path,
				 window->done.count ? " in full" : "");
	log_at(LEVEL_ERROR, "%zu left, within %s: %s; %s", backlog->windows.count,
	       backlog_dates(push).text, is_interrupted ? "interrupted" : report->reason,
	       is_interrupted ?
		       "run it again for that time" :
	       report->outcome == OUTCOME_REFUSED && backlog_is_too_old(push) ?
		       "for profiles over an hour old, raise Pyroscope's -validation.reject-older-than" :
		       outcome_advice(report->outcome));
}

static int summary_write(const struct push *push)
{
	const struct sender *sender = &push->sender;
	const char *url = sender->endpoint.parts[ENDPOINT_URL];

	if (sender->backlog.results[WINDOW_REFUSED])
		log_at(LEVEL_ERROR, "the backend refused parts of %lu %s and took others; %s",
		       sender->backlog.results[WINDOW_REFUSED], push->noun,
		       outcome_advice(OUTCOME_REFUSED));
	if (sender->backlog.windows.count)
		leftovers_explain(push);
	log_info("pushed %lu of %zu %s to %.*s, in %lu requests and %.1f MiB", sent_count(push),
		 push->inputs.count, push->noun, endpoint_shown_length(url), url,
		 sender->report.requests[OUTCOME_ACCEPTED], (double)sender->report.bytes / MIB);
	if (push->signals.received)
		return -push->signals.received;
	return sent_count(push) == push->inputs.count ? 0 : EXIT_FAILED;
}

int push_run(const struct options *options)
{
	/* Beside the profile that is being split, there are the requests of two. */
	size_t limit = (options->memory_limit ?: DEFAULT_MEMORY_LIMIT) / 4;
	_cleanup_(push_deinit) struct push push = {
		.inputs.folder = -1,
		.sender = { .endpoint = endpoint_copy(&options->endpoint),
			    .source = { .read = push_inputs_read, .context = &push.inputs },
			    .labels = options->labels,
			    .read_limit = limit,
			    .transport = http_create() },
		.signals.fd = -1,
		.noun = options->query.main.files.count ? "files" : "windows",
	};
	int status = push_inputs_list(&push.inputs, options, limit);

	if (status)
		return status;
	if (signals_init(&push.signals))
		return fail(EXIT_FAILED, "cannot open a signal descriptor; raise ulimit -n");
	for (size_t i = 0; i < push.inputs.count; i++)
		vector_push(&push.sender.backlog.windows, (struct pending_window){ .sequence = i });
	log_info("pushing %s of %s", push.noun, backlog_dates(&push).text);
	backlog_send(&push);
	return summary_write(&push);
}
