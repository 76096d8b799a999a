#include "daemon/delivery/delivery.h"

#include "base/clock.h"

#define FAILURES_AT_STOP 3

static int window_read(void *store, uint64_t sequence, size_t limit, struct profile **ret)
{
	return store_read(store, sequence, limit, ret);
}

void delivery_init(struct delivery *delivery, struct store *store, struct transport *transport)
{
	*delivery = (struct delivery){
		.sender = { .source = { .read = window_read, .context = store },
			    .transport = transport,
			    .backlog.store = store },
	};
}

/* The range spares the user a guess, which would leave a gap or send windows twice. */
static void expired_range_log(struct delivery *delivery)
{
	struct range *expired = &delivery->sender.backlog.expired;

	if (expired->end && !delivery->sender.is_quiet)
		log_line(
			"some windows have expired; to send them, run lsprofd push --since @%lu --until @%lu",
			expired->first / SECOND, (expired->end + SECOND - 1) / SECOND);
	*expired = (struct range){};
}

void delivery_deinit(struct delivery *delivery)
{
	expired_range_log(delivery);
	sender_deinit(&delivery->sender);
}

static void losses_log(struct delivery *delivery)
{
	static const char *const causes[WINDOW_RESULTS] = {
		[WINDOW_EXPIRED] =
			"that the backend has not taken within --push-max-age; they stay in history, for lsprofd push",
		[WINDOW_REFUSED] =
			"in part, since the backend refuses those parts and takes others; they stay in history, for lsprofd push",
		[WINDOW_EVICTED] =
			"that left history before they were sent; check the disk, --retention-size and --retention-time",
		[WINDOW_UNREADABLE] = "whose files in history are damaged; check the disk",
	};
	const uint64_t *results = delivery->sender.backlog.results;

	for (size_t result = WINDOW_FIRST_LOSS; result < WINDOW_RESULTS; result++) {
		if (!delivery->sender.is_quiet &&
		    results[result] > delivery->results_logged[result] &&
		    log_gate_opens(&delivery->gate, causes[result]))
			log_line("giving up on windows %s", causes[result]);
		delivery->results_logged[result] = results[result];
	}
}

static bool has_url(const struct delivery *delivery)
{
	return delivery->sender.endpoint.parts[ENDPOINT_URL];
}

uint64_t delivery_turn(struct delivery *delivery, uint64_t now, uint64_t boot_now)
{
	struct sender *sender = &delivery->sender;
	const struct pacing *pacing = &sender->pacing;
	/* A quiet sender has a snapshot's one profile, which no later run would send again. */
	bool drops_stalled = pacing->stop_at && !sender->is_quiet;
	uint64_t next_turn = NEVER;

	sender_receive(sender, drops_stalled ? pacing_stall_cutoff(pacing, now) : 0, now);
	if (has_url(delivery))
		backlog_refresh(&sender->backlog, delivery->max_age, boot_now);

	/* Responses are saved before more requests leave: a crash repeats only those in flight. */
	backlog_save(&sender->backlog);
	if (!has_url(delivery))
		store_protect(sender->backlog.store, UINT64_MAX);
	else if (!pacing->stop_at || pacing->failures < FAILURES_AT_STOP)
		next_turn = sender_send(sender, now);
	backlog_save(&sender->backlog);
	losses_log(delivery);
	if (!sender->backlog.windows.count && !sender->failing_since)
		expired_range_log(delivery);
	return next_turn;
}

void delivery_begin_stop(struct delivery *delivery, uint64_t deadline)
{
	struct sender *sender = &delivery->sender;

	if (sender->pacing.stop_at)
		return;
	sender->pacing.stop_at = deadline;
	pacing_reset_backoff(&sender->pacing, &sender->backlog);
}

bool delivery_has_stopped(const struct delivery *delivery, uint64_t next_turn, uint64_t now)
{
	const struct pacing *pacing = &delivery->sender.pacing;

	if (!pacing->stop_at)
		return false;
	return now >= pacing->stop_at ||
	       (!delivery->sender.traffic.requests &&
		(next_turn >= pacing->stop_at || pacing->failures >= FAILURES_AT_STOP));
}

struct push_report delivery_report(const struct delivery *delivery)
{
	const struct backlog *backlog = &delivery->sender.backlog;
	struct push_report report = delivery->sender.report;

	report.waiting = has_url(delivery) ? backlog->windows.count : 0;
	memcpy(report.results, backlog->results, sizeof(report.results));
	return report;
}
