#include "daemon/delivery/sender.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "proto/push/series.h"

/* A backend that calls a part this small too large would refuse any size. */
#define TINY_PART (4 * KIB)

/* An outage that the log gate held back as a repeat is logged once it lasts this long. */
#define LASTING_FAILURE MINUTE

struct request {
	struct upload *upload;
	struct message message;
	uint64_t series;
	struct ranges places;
	uint64_t failed_at; /* when its series last failed; or 0 */
	bool was_tried;	    /* the last try at its window got past it */
	uint64_t started;
	size_t weight;
	size_t size;
	bool is_too_large;	   /* said the backend */
	struct response *deferred; /* a refusal that waits for the upload's other responses */
};

/* One try at a window. */
struct upload {
	uint64_t sequence;
	bool is_old;
	struct sender *sender;
	uint64_t began;
	uint64_t resume;
	struct credentials credentials;
	VECTOR(struct request) requests;
	size_t started;
	size_t in_flight;
	size_t settled;
	bool is_halted; /* no more of its requests start */
	bool has_failed;
	struct refusal_evidence evidence;
	struct response *refusal; /* the last refusal of a part that stays pending; or NULL */
};

static void request_deinit(struct request *request)
{
	message_deinit(&request->message);
	vector_free(&request->places);
	free(request->deferred);
}

static uint64_t request_first_place(const struct request *request)
{
	return request->places.items[0].first;
}

static void upload_destroy(struct upload *upload)
{
	vector_foreach(request, &upload->requests)
		request_deinit(request);
	vector_free(&upload->requests);
	free(upload->refusal);
	credentials_deinit(&upload->credentials);
	free(upload);
}

void sender_deinit(struct sender *sender)
{
	sender->transport->destroy(sender->transport);
	vector_foreach(upload, &sender->uploads)
		upload_destroy(*upload);
	vector_free(&sender->uploads);
	series_notes_deinit(&sender->notes);
	backlog_deinit(&sender->backlog);
	endpoint_deinit(&sender->endpoint);
}

const char *outcome_advice(enum outcome outcome)
{
	if (outcome == OUTCOME_MISDIRECTED)
		return "check the URL, the protocol, the certificates and the credentials";
	if (outcome == OUTCOME_REFUSED)
		return "check the protocol, the server's limits, and any gateway before it";
	return outcome == OUTCOME_TRY_AGAIN ? "check the URL and the server" :
					      "check the server's limits";
}

static void failure_log(struct sender *sender, const struct response *response, uint64_t now)
{
	const char *url = sender->endpoint.parts[ENDPOINT_URL];
	bool is_kept = response->outcome != OUTCOME_TOO_LARGE;
	char topic[48];

	/* The status tells reasons apart; the text after it may differ every time. */
	snprintf(topic, sizeof(topic), "%d %ld", response->outcome, response->code);
	if (is_kept && !sender->failing_since)
		sender->failing_since = now;
	if (is_kept)
		sender->failed_at = now;
	if (sender->is_quiet || !url ||
	    !(log_gate_opens(&sender->gate, topic) ||
	      (is_kept && !sender->has_logged_outage &&
	       now - sender->failing_since > LASTING_FAILURE)))
		return;
	sender->has_logged_outage |= is_kept;
	if (response->outcome == OUTCOME_TOO_LARGE)
		log_info("sending smaller requests to %.*s: %s", endpoint_shown_length(url), url,
			 response->reason);
	else
		log_line("cannot push to %.*s: %s; %s. %s", endpoint_shown_length(url), url,
			 response->reason, outcome_advice(response->outcome),
			 sender->backlog.store ? "Windows are kept and sent again" :
						 "Trying again");
}

/* What a server says along with a receipt. */
static void remark_log(struct sender *sender, const struct response *response)
{
	const char *url = sender->endpoint.parts[ENDPOINT_URL];
	bool is_partial = response->outcome == OUTCOME_PARTIAL;

	if (!*response->reason || !url || (is_partial && sender->is_quiet) ||
	    !log_gate_opens(&sender->gate, is_partial ? "partial" : "warning"))
		return;
	log_line("%.*s %s: %s", endpoint_shown_length(url), url,
		 is_partial ? "has rejected profiles, which must not be sent again" : "warns",
		 response->reason);
}

static bool is_receipt(const struct response *response)
{
	return response->outcome == OUTCOME_ACCEPTED || response->outcome == OUTCOME_PARTIAL;
}

static void response_note(struct sender *sender, const struct response *response, uint64_t now)
{
	struct push_report *report = &sender->report;

	report->requests[response->outcome]++;
	if (response->outcome != OUTCOME_ACCEPTED) {
		report->last_failure = clock_read(CLOCK_REALTIME);
		report->outcome = response->outcome;
		memcpy(report->reason, response->reason, sizeof(report->reason));
	}
	if (!is_receipt(response))
		return failure_log(sender, response, now);
	remark_log(sender, response);
	if (response->outcome == OUTCOME_ACCEPTED)
		report->last_success = clock_read(CLOCK_REALTIME);
	if (sender->has_logged_outage)
		log_info("pushing works again, with %zu windows waiting",
			 sender->backlog.windows.count - 1);
	sender->has_logged_outage = false;
	sender->failing_since = 0;
}

static size_t part_size_find(const struct label_vector *labels, void *context)
{
	const struct upload *upload = context;

	return series_part_size(&upload->sender->notes, series_identify(labels), upload->began);
}

static void part_encode(const struct series_part *part, void *context)
{
	struct upload *upload = context;
	const struct endpoint *endpoint = &upload->sender->endpoint;
	struct request request = { .upload = upload,
				   .series = series_identify(part->labels),
				   .weight = profile_memory(part->profile) };

	for (size_t i = 0; i < part->places.count; i++)
		vector_push(&request.places, part->places.items[i]);
	request.failed_at = series_failure_time(&upload->sender->notes, request.series);
	request.was_tried = part->places.items[0].first < upload->resume;
	message_make(endpoint->protocol, part->labels, part->profile, !endpoint->is_uncompressed,
		     &request.message);
	request.size = request.message.body.count;
	vector_push(&upload->requests, request);
}

/* A failure ends a try, so what has failed most recently goes last. */
static int request_compare(const void *a, const void *b)
{
	const struct request *first = a, *second = b;

	return COMPARE(first->failed_at, second->failed_at)	    ?:
		       COMPARE(first->was_tried, second->was_tried) ?:
		       COMPARE(request_first_place(first), request_first_place(second));
}

/* Backs off after a window could not be read, or the credentials could not. */
static void window_postpone(struct sender *sender, struct pending_window *window,
			    enum outcome outcome, const char *reason, uint64_t now)
{
	struct response response = { .outcome = outcome };

	snprintf(response.reason, sizeof(response.reason), "%s", reason);
	response_note(sender, &response, now);
	pacing_note_failure(&sender->pacing, window, &response, now);
}

static enum span_labels span_labels_choose(const struct endpoint *endpoint)
{
	if (!endpoint->protocol->keeps_spans)
		return SPAN_LABELS_NONE;
	return endpoint->takes_trace_ids ? SPAN_LABELS_SPAN_AND_TRACE : SPAN_LABELS_SPAN;
}

static void upload_begin(struct sender *sender, struct pending_window *window, uint64_t now)
{
	_cleanup_(credentials_deinit) struct credentials credentials = {};
	_cleanup_(freep) char *error = credentials_load(&credentials, &sender->endpoint);
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	const struct protocol *protocol = sender->endpoint.protocol;
	struct series_plan plan = { .part_size = part_size_find,
				    .done = window->done,
				    .merges = protocol->merges,
				    .goes_on_samples = protocol->goes_on_samples,
				    .span_labels = span_labels_choose(&sender->endpoint),
				    .max_labels = protocol->max_labels,
				    .labels = sender->labels };
	struct upload *upload;
	int err;

	if (error)
		return window_postpone(sender, window, OUTCOME_MISDIRECTED, error, now);
	err = sender->source.read(sender->source.context, window->sequence, sender->read_limit,
				  &profile);
	if (err == -ENOENT || err == -EBADMSG || err == -EFBIG || err == -ENOTSUP)
		return backlog_settle(&sender->backlog, window,
				      err == -ENOENT ? WINDOW_EVICTED : WINDOW_UNREADABLE);
	if (err) {
		error = xasprintf("a window cannot be read from history (%s)", error_text(err));
		return window_postpone(sender, window, OUTCOME_TRY_AGAIN, error, now);
	}
	if (!profile_sample_count(profile))
		return backlog_settle(&sender->backlog, window, WINDOW_EMPTY);
	upload = NEW(struct upload);
	*upload = (struct upload){ .sequence = window->sequence,
				   .is_old = !window->is_fresh,
				   .sender = sender,
				   .began = now,
				   .resume = window->resume,
				   .credentials = credentials };
	credentials = (struct credentials){};
	series_split(profile, &plan, part_encode, upload);
	vector_sort(&upload->requests, request_compare);
	window->is_active = true;
	sender->traffic.windows++;
	sender->traffic.old_windows += upload->is_old;
	vector_push(&sender->uploads, upload);
}

static bool upload_has_more(const struct upload *upload)
{
	return !upload->is_halted && upload->started < upload->requests.count;
}

/* Backs off after a try that left refused parts pending. */
static void refusals_back_off(struct sender *sender, const struct upload *upload,
			      struct pending_window *window, uint64_t now)
{
	if (upload->evidence.series_is_singled_out && !upload->refusal->retry_after)
		pacing_note_refusal(&sender->pacing, window, now);
	else
		pacing_note_failure(&sender->pacing, window, upload->refusal, now);
}

static void uploads_sweep(struct sender *sender, uint64_t now)
{
	for (size_t i = sender->uploads.count; i--;) {
		struct upload *upload = sender->uploads.items[i];
		struct pending_window *window = backlog_find(&sender->backlog, upload->sequence);

		if (upload->in_flight || upload_has_more(upload))
			continue;
		window->is_active = false;
		if (upload->refusal && !upload->has_failed)
			refusals_back_off(sender, upload, window, now);
		if (upload->settled == upload->requests.count)
			backlog_settle(&sender->backlog, window,
				       window->was_refused ? WINDOW_REFUSED : WINDOW_DELIVERED);
		sender->traffic.windows--;
		sender->traffic.old_windows -= upload->is_old;
		upload_destroy(upload);
		vector_remove(&sender->uploads, i, 1);
	}
}

/* Starts the upload's requests that may start. Returns when the next one may. */
static uint64_t upload_advance(struct sender *sender, struct upload *upload, uint64_t now)
{
	while (upload_has_more(upload)) {
		struct request *request = &upload->requests.items[upload->started];
		uint64_t time =
			pacing_start_time(&sender->pacing, &sender->traffic, request->weight, now);

		if (time > now)
			return time;
		pacing_note_start(&sender->pacing, request->weight, now);
		sender->transport->post(sender->transport, &sender->endpoint, &upload->credentials,
					&request->message, request);
		request->started = now;
		upload->started++;
		upload->in_flight++;
		sender->traffic.requests++;
		sender->traffic.weight += request->weight;
	}
	return NEVER;
}

/* Fresh windows go first. */
static int upload_compare(const void *a, const void *b)
{
	const struct upload *first = *(struct upload *const *)a,
			    *second = *(struct upload *const *)b;

	return COMPARE(first->is_old, second->is_old) ?: COMPARE(second->sequence, first->sequence);
}

uint64_t sender_send(struct sender *sender, uint64_t now)
{
	size_t uploads_before = sender->uploads.count;
	uint64_t again_at;

	for (struct pending_window *window;
	     (window = pacing_choose(&sender->pacing, &sender->backlog, &sender->traffic, now,
				     &again_at));) {
		upload_begin(sender, window, now);
		uploads_sweep(sender, now);
	}
	/* Encoding a window takes time, which must not count as the backend's latency. */
	if (sender->uploads.count > uploads_before)
		return now;
	vector_sort(&sender->uploads, upload_compare);
	vector_foreach(upload, &sender->uploads) {
		uint64_t time = upload_advance(sender, *upload, now);

		if (upload_has_more(*upload))
			return MIN(again_at, time);
	}
	return again_at;
}

static void places_settle(struct sender *sender, struct pending_window *window,
			  const struct request *request)
{
	vector_foreach(range, &request->places)
		ranges_add(&window->done, *range);
	sender->backlog.has_changed = true;
}

/* Settles the unstarted parts of a series. Started ones are tags, and must not move. */
static void series_give_up(struct upload *upload, struct pending_window *window, uint64_t series)
{
	size_t kept = upload->started;

	for (size_t i = kept; i < upload->requests.count; i++) {
		struct request *request = &upload->requests.items[i];

		if (request->series != series) {
			upload->requests.items[kept++] = *request;
			continue;
		}
		places_settle(upload->sender, window, request);
		request_deinit(request);
	}
	upload->requests.count = kept;
}

static void request_accept(struct sender *sender, struct pending_window *window,
			   const struct request *request, uint64_t now)
{
	pacing_note_success(&sender->pacing, window, request->started, now);
	refusals_note_success(&sender->refusals, window, request_first_place(request), now);
	if (series_note_success(&sender->notes, request->series, request->weight))
		request->upload->is_halted = true;
	sender->report.bytes += request->size;
	places_settle(sender, window, request);
	request->upload->settled++;
}

/* Ends the try, and backs off. */
static void request_fail(struct sender *sender, struct pending_window *window,
			 const struct request *request, const struct response *response,
			 uint64_t now)
{
	struct upload *upload = request->upload;

	upload->is_halted = true;
	if (upload->has_failed)
		return;
	upload->has_failed = true;
	window->resume = vector_last(&request->places)->end;
	pacing_note_failure(&sender->pacing, window, response, now);
	if (response->outcome == OUTCOME_MISDIRECTED || response->code < 0)
		sender->transport->reconnect(sender->transport);
}

/* A part that is too large comes here if it is a single stack, which cannot be split. */
static void request_refuse(struct sender *sender, struct pending_window *window,
			   struct request *request, const struct response *response, uint64_t now)
{
	struct upload *upload = request->upload;
	struct refusal refusal = { .window = window,
				   .series = series_refusals(&sender->notes, request->series),
				   .place = request_first_place(request),
				   .accepted = sender->pacing.accepted };
	enum refusal_verdict verdict =
		refusals_judge(&sender->refusals, refusal, &upload->evidence, now);
	bool refuses_any_size =
		request->is_too_large && (request->weight < TINY_PART || verdict == REFUSAL_OUTAGE);

	/* A refusal may overtake the acceptance which shows that the backend is up. */
	if (verdict == REFUSAL_OUTAGE && upload->in_flight) {
		request->deferred = xmemdup(response, sizeof(*response));
		return;
	}
	if (refuses_any_size)
		series_unshrink(&sender->notes, request->series);
	if (verdict == REFUSAL_FINAL) {
		window->was_refused = true;
		places_settle(sender, window, request);
		upload->settled++;
		if (refuses_any_size)
			series_give_up(upload, window, request->series);
	} else if (verdict == REFUSAL_OUTAGE || refuses_any_size) {
		request_fail(sender, window, request, response, now);
	} else {
		free(upload->refusal);
		upload->refusal = xmemdup(response, sizeof(*response));
	}
}

static void request_finish(struct sender *sender, struct response *response, uint64_t now)
{
	struct request *request = response->tag;
	struct upload *upload = request->upload;
	struct pending_window *window = backlog_find(&sender->backlog, upload->sequence);

	upload->in_flight--;
	sender->traffic.requests--;
	sender->traffic.weight -= request->weight;
	sender->was_answered |= response->code > 0;
	request->is_too_large = response->outcome == OUTCOME_TOO_LARGE;
	if (request->is_too_large && request->places.count == 1 &&
	    range_length(request->places.items[0]) == 1)
		response->outcome = OUTCOME_REFUSED;
	response_note(sender, response, now);
	window->was_refused |= response->outcome == OUTCOME_PARTIAL;
	if (is_receipt(response))
		return request_accept(sender, window, request, now);
	/* The series keeps its turn, so that one series at a time finds the size that fits. */
	if (response->outcome == OUTCOME_TOO_LARGE) {
		upload->is_halted = true;
		return series_shrink(&sender->notes, request->series, request->weight, now);
	}
	series_note_failure(&sender->notes, request->series, now);
	if (response->outcome == OUTCOME_REFUSED)
		return request_refuse(sender, window, request, response, now);
	if (response->outcome == OUTCOME_THROTTLED)
		series_note_throttling(&sender->notes, request->series, request->weight, now);
	request_fail(sender, window, request, response, now);
}

static void deferred_refusals_judge(struct sender *sender, struct upload *upload, uint64_t now)
{
	struct pending_window *window = backlog_find(&sender->backlog, upload->sequence);

	for (size_t i = 0; i < upload->started; i++) {
		struct request *request = &upload->requests.items[i];
		_cleanup_(freep) struct response *refusal = TAKE_PTR(request->deferred);

		if (refusal)
			request_refuse(sender, window, request, refusal, now);
	}
}

void sender_receive(struct sender *sender, uint64_t cutoff, uint64_t now)
{
	struct response response;

	while (sender->transport->take_response(sender->transport, cutoff, &response)) {
		struct upload *upload = ((const struct request *)response.tag)->upload;

		request_finish(sender, &response, now);
		if (!upload->in_flight)
			deferred_refusals_judge(sender, upload, now);
	}
	uploads_sweep(sender, now);
}

void sender_set_endpoint(struct sender *sender, struct endpoint endpoint, uint64_t now)
{
	endpoint_deinit(&sender->endpoint);
	sender->endpoint = endpoint;
	sender->gate = (struct log_gate){};
	sender->pacing.retry_after_until = 0;
	series_notes_deinit(&sender->notes);
	pacing_reset_backoff(&sender->pacing, &sender->backlog);
	sender->transport->reconnect(sender->transport);
	vector_foreach(upload, &sender->uploads)
		(*upload)->is_halted = true;
	uploads_sweep(sender, now);
}
