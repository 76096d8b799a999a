#include "daemon/window/holders.h"

#include "base/alloc.h"
#include "base/hash.h"

/* How many of the waker's spans are looked at, from its latest. */
#define MAX_SPANS_READ 512

/* In nanoseconds. Two CPUs may disagree by this much on which of two events came first. */
#define CLOCK_SKEW 10000

/* In nanoseconds. A thread that runs for longer after a timeout has left its wait. */
#define MAX_RECHECK 1000000

void holders_deinit(struct holders *holders)
{
	vector_free(&holders->spans);
	interner_deinit(&holders->tids);
	vector_free(&holders->last_spans);
	interner_deinit(&holders->futexes);
	vector_free(&holders->handovers);
}

size_t holders_memory(const struct holders *holders)
{
	return holders->spans.capacity * sizeof(struct thread_span) +
	       interner_memory(&holders->tids) + holders->last_spans.capacity * sizeof(uint64_t) +
	       interner_memory(&holders->futexes) +
	       holders->handovers.capacity * sizeof(struct handover);
}

static uint64_t *last_span_of(struct holders *holders, uint32_t tid)
{
	return u64_vector_at(&holders->last_spans, interner_add(&holders->tids, &tid, sizeof(tid)));
}

/* NULL if the ring no longer has the span. */
static struct thread_span *span_find(const struct holders *holders, uint64_t number)
{
	if (!number || holders->span_count - number >= holders->spans.count)
		return NULL;
	return &holders->spans.items[(number - 1) % holders->spans.count];
}

void holders_note(struct holders *holders, uint32_t tid, uint64_t start, uint64_t end,
		  uint32_t sample, size_t limit)
{
	uint64_t *last = last_span_of(holders, tid);

	if (holders->span_count == holders->spans.count &&
	    holders->spans.count * sizeof(struct thread_span) <= limit / 2)
		vector_push(&holders->spans, (struct thread_span){});
	*span_find(holders, ++holders->span_count) = (struct thread_span){
		.start = start, .end = end, .previous = *last, .sample = sample + 1
	};
	*last = holders->span_count;
}

static struct handover *handover_of(struct holders *holders, const struct sample_record *record)
{
	const uint64_t key[] = { record->pid, record->wait.object };
	uint32_t number = interner_add(&holders->futexes, key, sizeof(key));

	if (number == holders->handovers.count)
		vector_push(&holders->handovers, (struct handover){});
	return &holders->handovers.items[number];
}

struct timeouts *holders_timeouts(struct holders *holders, const struct sample_record *record)
{
	uint64_t start = record->header.time - MIN(record->header.time, record->wait.length);
	struct timeouts *timeouts = &handover_of(holders, record)->timeouts;

	if (start > timeouts->sleep.end + MAX_RECHECK || start + CLOCK_SKEW < timeouts->sleep.end)
		*timeouts = (struct timeouts){};
	return timeouts;
}

static uint64_t span_distance(const struct thread_span *span, uint64_t time)
{
	return time < span->start ? span->start - time : time - MIN(time, span->end);
}

/* What the holder did at @time, which is before the handover. */
static uint32_t handover_pick(const struct handover *handover, uint64_t time)
{
	uint64_t elapsed = time - MIN(time, handover->start);

	return handover->picks[elapsed * handover->count / (handover->time - handover->start ?: 1)];
}

/*
 * If another waiter got the lock meanwhile, the waker has held it only since then, and the time
 * before goes to whatever that waiter had waited for.
 */
void holders_pick(struct holders *holders, const struct sample_record *record, struct sleep sleep,
		  uint32_t *picks, size_t count)
{
	uint64_t start = sleep.start, end = sleep.end, length = end - start;
	struct handover *handover = handover_of(holders, record);
	uint64_t taken = handover->time < end ? MAX(start, handover->time) : start;
	const struct thread_span *span =
		span_find(holders, *last_span_of(holders, record->wait.waker_tid));
	uint64_t points[MAX_HOLDER_PICKS], distances[MAX_HOLDER_PICKS];
	/* With a fixed phase, waits of one length would all miss or hit the same short step. */
	uint64_t phase = hash_jitter(length);

	for (size_t i = 0; i < count; i++) {
		points[i] = start + (length * i + phase) / count;
		picks[i] = points[i] < taken ? handover_pick(handover, points[i]) : 0;
		distances[i] = points[i] < taken ? 0 : UINT64_MAX;
	}
	for (size_t read = 0; span && span->end > taken && read < MAX_SPANS_READ; read++) {
		uint64_t skew = span->start < span->end ? CLOCK_SKEW : 0;

		for (size_t i = 0; i < count && span->start + skew < end; i++)
			if (span->end > taken + skew &&
			    span_distance(span, points[i]) < distances[i]) {
				distances[i] = span_distance(span, points[i]);
				picks[i] = span->sample;
			}
		span = span_find(holders, span->previous);
	}
	if (end <= handover->time)
		return;
	*handover = (struct handover){ .start = start, .time = end, .count = count };
	memcpy(handover->picks, picks, count * sizeof(*picks));
}
