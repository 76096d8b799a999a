#include "daemon/health/quality.h"

#include "base/clock.h"

#define RECENT_SPAN (30 * SECOND)

/* Degradation begins at the first share and ends below the second, so that it does not flap. */
#define DEGRADED_FROM 0.10
#define DEGRADED_UNTIL 0.05

/* On a host that is all but idle, fewer harmed samples than this are noise. */
#define LEAST_HARMED 20

#define CAUSE_LABEL(name, label, text) [CAUSE_##name] = (label),
#define CAUSE_TEXT(name, label, text) [CAUSE_##name] = (text),

#define GROWTH(field) (now->counters.field - then->counters.field)

/* The mark that is nearest to @span before @now, and not later unless the daemon is younger. */
static const struct quality_mark *marks_advance(struct recent_marks *marks,
						const struct quality_mark *now, uint64_t span)
{
	if (!marks->count ||
	    now->time >= marks->items[marks->count - 1].time + span / (QUALITY_MARKS - 2)) {
		if (marks->count == QUALITY_MARKS)
			memmove(marks->items, marks->items + 1, --marks->count * sizeof(*now));
		marks->items[marks->count++] = *now;
	}
	while (marks->count > 1 && marks->items[1].time + span <= now->time)
		memmove(marks->items, marks->items + 1, --marks->count * sizeof(*now));
	return marks->items;
}

static double share(uint64_t part, uint64_t all)
{
	return part ? (double)part / (double)MAX(all, part) : 0;
}

static bool is_degraded(uint64_t harmed, uint64_t all, bool was_degraded)
{
	return harmed >= LEAST_HARMED &&
	       share(harmed, all) >= (was_degraded ? DEGRADED_UNTIL : DEGRADED_FROM);
}

static unsigned int bit_if(bool condition, enum degraded_cause cause)
{
	return condition ? 1U << cause : 0;
}

static unsigned int reader_causes(const struct quality_mark *then, const struct quality_mark *now)
{
	return bit_if(GROWTH(reader_deaths), CAUSE_READERS_KILLED) |
	       bit_if(GROWTH(reader_timeouts), CAUSE_READERS_TIMED_OUT) |
	       bit_if(now->pauses > then->pauses, CAUSE_CPU_LIMIT);
}

static double whole_share(const struct quality_mark *then, const struct quality_mark *now)
{
	struct counters recent = {};

	for (int stop = 0; stop < STOP_COUNT; stop++)
		recent.stops[stop] = GROWTH(stops[stop]);
	return counters_whole_share(&recent) / 100;
}

/* Unknown mappings and unavailable files are the host's doing, unless something of ours failed. */
static void stacks_judge(struct quality_meter *meter, const struct quality_mark *now,
			 struct quality *quality)
{
	const struct quality_mark *then = marks_advance(&meter->for_stacks, now, RECENT_SPAN);
	uint64_t all = GROWTH(samples) + now->overdue;
	uint64_t waited = now->overdue + GROWTH(stops[STOP_BUSY]) +
			  (GROWTH(reader_timeouts) ? GROWTH(stops[STOP_FILE_GONE]) : 0);
	uint64_t unknown = GROWTH(process_event_gaps) ? GROWTH(stops[STOP_PROCESS_UNKNOWN]) : 0;
	uint64_t lost = GROWTH(samples_lost), cramped = GROWTH(stops[STOP_MEMORY]);
	uint64_t harmed = waited + unknown + lost + cramped, notable = harmed / 10;
	unsigned int waits = reader_causes(then, now) | bit_if(GROWTH(slab_failures), CAUSE_MEMORY);
	const unsigned int of_readers =
		1U << CAUSE_READERS_KILLED | 1U << CAUSE_READERS_TIMED_OUT | 1U << CAUSE_CPU_LIMIT;

	quality->whole = whole_share(then, now);
	quality->stacks_harmed = share(harmed, all);
	if (!is_degraded(harmed, all, meter->stack_causes)) {
		meter->stack_causes = 0;
		return;
	}
	/* A cause stays until the end: the pause before a retry may be longer than the span. */
	if (!waits && !(meter->stack_causes & of_readers))
		waits = 1U << CAUSE_STARVED;
	meter->stack_causes |=
		(waited > notable ? waits : 0) | bit_if(lost > notable, CAUSE_SAMPLES_LOST) |
		bit_if(unknown > notable,
		       now->shed_at > then->time ? CAUSE_CPU_LIMIT : CAUSE_RECORDS_LOST) |
		bit_if(cramped > notable, CAUSE_MEMORY);
}

static void names_judge(struct quality_meter *meter, const struct quality_mark *now,
			uint64_t interval, struct quality *quality)
{
	const struct quality_mark *then =
		marks_advance(&meter->for_names, now, MAX(RECENT_SPAN, interval / 2 * 3));
	uint64_t late = GROWTH(names_late), all = now->addresses - then->addresses;

	quality->names_harmed = share(late, all);
	if (is_degraded(late, all, meter->name_causes))
		meter->name_causes |= bit_if(now->pauses == then->pauses, CAUSE_NAMES_LATE) |
				      reader_causes(then, now);
	else
		meter->name_causes = 0;
}

struct quality quality_update(struct quality_meter *meter, const struct quality_mark *now,
			      uint64_t interval)
{
	struct quality quality = {};

	stacks_judge(meter, now, &quality);
	names_judge(meter, now, interval, &quality);
	quality.causes = meter->stack_causes | meter->name_causes;
	return quality;
}

const char *cause_label(enum degraded_cause cause)
{
	static const char *const labels[CAUSE_COUNT] = { DEGRADED_CAUSES(CAUSE_LABEL) };

	return labels[cause];
}

void quality_describe(const struct quality *quality, struct buffer *out)
{
	static const char *const texts[CAUSE_COUNT] = { DEGRADED_CAUSES(CAUSE_TEXT) };
	const char *separator = ": ";

	if (!quality->causes)
		return;
	buffer_printf(
		out,
		"%.0f%% of recent samples lack their stacks, and %.0f%% of addresses their names",
		100 * quality->stacks_harmed, 100 * quality->names_harmed);
	for (enum degraded_cause cause = 0; cause < CAUSE_COUNT; cause++) {
		if (!quality_has_cause(quality, cause))
			continue;
		buffer_printf(out, "%s%s", separator, texts[cause]);
		separator = ". Also, ";
	}
}
