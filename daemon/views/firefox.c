/*
 * Writes version 24 of Gecko's format, which the Firefox Profiler upgrades as it loads. Its samples
 * have no weight, so a sample that stands for several periods is repeated.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/json_text.h"
#include "proto/profile/functions.h"
#include "proto/profile/quantity.h"

/* About 35 bytes each, and a browser takes no text of more than 512 MiB. */
#define MAX_SAMPLES 10000000

/* For a profile without a period. */
#define DEFAULT_INTERVAL MILLISECOND

#define SPREAD_NAME "No timestamps: samples are spread evenly"
#define INTERVAL_MARKER 1

/* The viewer takes the grey category as its default. */
static const struct {
	const char *name;
	const char *colour;
} categories[] = {
	{ "Other", "grey" },	    { "Kernel", "orange" },   { "Native", "blue" },
	{ "Python", "green" },	    { "Ruby", "red" },	      { "Java", "purple" },
	{ "JavaScript", "yellow" }, { "PHP", "magenta" },     { ".NET", "purple" },
	{ "Perl", "lightblue" },    { "Erlang", "lightred" }, { "Lua", "lightgreen" },
};

struct thread_key {
	const char *process, *name;
	int64_t pid, tid;
};

/* One sample as the viewer has it. */
struct tick {
	uint64_t time; /* from the start */
	uint32_t thread;
	uint32_t sample;
};

/* Samples that are known only to lie between two times. */
struct spread_key {
	uint64_t thread, start, end;
};

struct writer {
	const struct profile *profile;
	size_t type;
	uint64_t unit; /* the value of one sample */
	uint64_t interval;
	bool is_cpu;
	struct function_table functions;
	struct interner threads;
	struct u32_vector order; /* threads by weight; ticks and spreads hold indices into it */
	VECTOR(struct tick) ticks;
	struct interner spreads;
	struct u64_vector spread_counts, spread_seen;
	uint64_t spread_total;
	FILE *out;
};

static void writer_deinit(struct writer *writer)
{
	function_table_deinit(&writer->functions);
	interner_deinit(&writer->threads);
	vector_free(&writer->order);
	vector_free(&writer->ticks);
	interner_deinit(&writer->spreads);
	vector_free(&writer->spread_counts);
	vector_free(&writer->spread_seen);
}

static bool is_time(const struct profile *profile, struct profile_type type)
{
	return text_equal(profile_string(profile, type.unit), "nanoseconds");
}

/* Time is counted out in periods, so that profiles of several rates keep their proportions. */
static struct writer writer_begin(const struct profile *profile, const struct view *view)
{
	bool has_period = profile->period && is_time(profile, profile->period_type);
	struct writer writer = { .profile = profile,
				 .type = profile->default_type,
				 .unit = 1,
				 .interval = has_period ? profile->period : DEFAULT_INTERVAL };

	if (!has_period)
		writer.type = view_count_type(view, profile);
	if (is_time(profile, profile->types[writer.type]))
		writer.unit = writer.interval;
	writer.is_cpu =
		has_period && text_equal(profile_string(profile, profile->period_type.name), "cpu");
	return writer;
}

const char *firefox_refuse(const struct profile *profile, const struct view *view)
{
	struct writer writer = writer_begin(profile, view);
	struct profile_type type = profile->types[writer.type];
	_cleanup_(freep) int64_t *untimed = profile_untimed_values(profile);
	bool has_negative = false;
	uint64_t sum = 0;

	if (!is_time(profile, type) && !text_equal(profile_string(profile, type.unit), "count"))
		return "the format firefox shows only time and counts; give another --sample-type or format";
	for (size_t i = writer.type; i < profile->values.count; i += profile->type_count) {
		sum += magnitude(profile->values.items[i]);
		has_negative |= untimed[i] < 0;
	}
	vector_foreach(moment, &profile->moments)
		has_negative |= profile_share(profile, moment)->values[writer.type] < 0;
	if (has_negative)
		return "the format firefox shows no differences; give -f flamegraph";
	return sum / writer.unit > MAX_SAMPLES ?
		       "the format firefox takes at most 10,000,000 samples; select fewer, or give -f flamegraph" :
		       NULL;
}

static uint32_t thread_find(struct writer *writer, uint32_t number)
{
	const struct profile *profile = writer->profile;
	struct profile_sample sample = profile_sample(profile, number);
	struct thread_key key = { .process = profile_label_text(profile, &sample, "comm"),
				  .name = profile_label_text(profile, &sample, "thread_name"),
				  .pid = profile_label_number(profile, &sample, "pid"),
				  .tid = profile_label_number(profile, &sample, "tid") };

	return interner_add(&writer->threads, &key, sizeof(key));
}

/*
 * Fills @ret with the rank of each sample's thread, and returns the total. The heaviest is first:
 * the viewer names a process after its first thread, and a shell that runs exec has two names.
 */
static uint64_t threads_rank(struct writer *writer, struct u32_vector *ret)
{
	_cleanup_(vector_freep) struct u64_vector weights = {}, places = {};
	uint64_t sum = 0;

	for (uint32_t i = 0; i < profile_sample_count(writer->profile); i++) {
		uint64_t value = magnitude(profile_sample(writer->profile, i).values[writer->type]);
		uint32_t thread = thread_find(writer, i);

		vector_push(ret, thread);
		*u64_vector_at(&weights, thread) += value;
		sum += value;
	}
	u64_vector_rank(&weights, &writer->order);
	vector_foreach(thread, &writer->order)
		*u64_vector_at(&places, *thread) = thread - writer->order.items;
	vector_foreach(thread, ret)
		*thread = *u64_vector_at(&places, *thread);
	return sum;
}

/* Marks a tick without a timestamp. Until ticks_spread(), its time is its spread's number. */
#define IS_SPREAD (1UL << 63)

static void ticks_add(struct writer *writer, uint32_t sample, uint32_t thread, uint64_t time,
		      uint64_t spread, uint64_t count)
{
	struct spread_key key = { .thread = thread, .start = time, .end = time + spread };

	if (count && spread) {
		time = interner_add(&writer->spreads, &key, sizeof(key));
		*u64_vector_at(&writer->spread_counts, time) += count;
		writer->spread_total += count;
		time |= IS_SPREAD;
	}
	while (count--)
		vector_push(&writer->ticks,
			    (struct tick){ .time = time, .thread = thread, .sample = sample });
}

/* Converts @value to whole samples. The remainder carries over in *@rest. */
static uint64_t value_count(const struct writer *writer, int64_t value, uint64_t *rest)
{
	uint64_t count;

	*rest += magnitude(value);
	count = *rest / writer->unit;
	*rest %= writer->unit;
	return count;
}

static void ticks_collect(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	_cleanup_(freep) int64_t *untimed = profile_untimed_values(profile);
	_cleanup_(vector_freep) struct u32_vector threads = {};
	uint64_t rest = writer->unit / 2, length = profile_end(profile) - profile->time;
	uint64_t sum = threads_rank(writer, &threads);

	vector_foreach(moment, &profile->moments) {
		const struct profile_share *share = profile_share(profile, moment);

		if (moment->sample < threads.count)
			ticks_add(writer, moment->sample, threads.items[moment->sample],
				  moment->time - MIN(moment->time, profile->time), share->spread,
				  value_count(writer, share->values[writer->type], &rest));
	}
	length = length ?: (sum / writer->unit + 1) * MIN(writer->interval, MINUTE);
	for (uint32_t i = 0; i < threads.count; i++)
		ticks_add(writer, i, threads.items[i], 0, length,
			  value_count(writer, untimed[i * profile->type_count + writer->type],
				      &rest));
}

static int tick_compare(const void *first, const void *second)
{
	const struct tick *a = first, *b = second;

	if (a->thread != b->thread)
		return COMPARE(a->thread, b->thread);
	return COMPARE(a->time, b->time) ?: COMPARE(a->sample, b->sample);
}

static void ticks_spread(struct writer *writer)
{
	vector_foreach(tick, &writer->ticks) {
		uint64_t number = tick->time & ~IS_SPREAD;
		const struct spread_key *key;

		if (number == tick->time)
			continue;
		key = interner_get(&writer->spreads, number);
		tick->time =
			key->start + (uint64_t)((unsigned __int128)(key->end - key->start) *
						(*u64_vector_at(&writer->spread_seen, number))++ /
						*u64_vector_at(&writer->spread_counts, number));
	}
	vector_sort(&writer->ticks, tick_compare);
}

static void milliseconds_put(uint64_t time, FILE *out)
{
	fprintf(out, "%lu.%06lu", time / MILLISECOND, time % MILLISECOND);
}

static void meta_write(const struct writer *writer, const struct view *view)
{
	_cleanup_(freep) char *product = xasprintf("lsprofd: %s", view->title ?: "profile");
	FILE *out = writer->out;

	fputs("{\"meta\":{\"version\":24,\"interval\":", out);
	milliseconds_put(writer->interval, out);
	fputs(",\"startTime\":", out);
	milliseconds_put(writer->profile->time, out);
	fputs(",\"product\":", out);
	json_put_string(product, out);
	if (writer->is_cpu)
		fputs(",\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"}",
		      out);
	fputs(",\"shutdownTime\":null,\"processType\":0,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,"
	      "\"asyncstack\":0,\"presymbolicated\":true,\"markerSchema\":[],\"categories\":[",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(categories); i++)
		fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
			i ? "," : "", categories[i].name, categories[i].colour);
	fputs("]},\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[", out);
}

/* Each thread has tables of its own. A frame has the same number as its string, less 1. */
struct tables {
	struct interner stacks; /* a prefix plus 1, and a frame */
	struct interner frames; /* rows of the function table */
	struct interner samples;
	struct u32_vector sample_stacks;
	struct u32_vector stack;
};

static void tables_deinit(struct tables *tables)
{
	interner_deinit(&tables->stacks);
	interner_deinit(&tables->frames);
	interner_deinit(&tables->samples);
	vector_free(&tables->sample_stacks);
	vector_free(&tables->stack);
}

static uint32_t stack_find(struct writer *writer, struct tables *tables, uint32_t number)
{
	uint32_t known = interner_add(&tables->samples, &number, sizeof(number)), row[2] = {};
	struct profile_sample sample = profile_sample(writer->profile, number);

	if (known < tables->sample_stacks.count)
		return tables->sample_stacks.items[known];
	function_table_stack(&writer->functions, &sample, &tables->stack);
	for (size_t i = tables->stack.count; i--;) {
		row[1] = interner_add(&tables->frames, &tables->stack.items[i], sizeof(uint32_t));
		row[0] = 1 + interner_add(&tables->stacks, row, sizeof(row));
	}
	vector_push(&tables->sample_stacks, row[0] - 1);
	return row[0] - 1;
}

static void stacks_write(const struct tables *tables, FILE *out)
{
	fputs(",\n\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
	for (uint32_t i = 0; i < interner_count(&tables->stacks); i++) {
		const uint32_t *row = interner_get(&tables->stacks, i);

		fputs(i ? ",[" : "[", out);
		if (row[0])
			json_put_number(0, row[0] - 1, out);
		else
			fputs("null", out);
		json_put_number(1, row[1], out);
		fputc(']', out);
	}
	fputs("]}", out);
}

static size_t category_of(enum frame_kind kind)
{
#define KIND_CATEGORY(name, text, category) category,
	static const char *const names[] = { FRAME_KINDS(KIND_CATEGORY) };
	size_t i = ARRAY_SIZE(categories) - 1;

	while (i && !text_equal(categories[i].name, names[kind]))
		i--;
	return i;
}

/* The loader takes "NAME (in MODULE)" apart, up to the first closing parenthesis. */
static void location_put(const struct function_row *row, FILE *out)
{
	_cleanup_(vector_freep) struct buffer text = {};

	function_row_label(row, &text);
	if (*row->module) {
		buffer_append_string(&text, " (in ");
		for (const char *at = row->module; *at; at++)
			vector_push(&text, *at == '(' ? '[' : *at == ')' ? ']' : *at);
		vector_push(&text, ')');
	}
	json_put_string(buffer_string(&text), out);
}

static void frames_write(const struct writer *writer, const struct tables *tables)
{
	const struct function_row *rows = writer->functions.rows.items;
	FILE *out = writer->out;

	fputs(",\n\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
	      "\"implementation\":3,\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,"
	      "\"subcategory\":8},\"data\":[",
	      out);
	for (uint32_t i = 0; i < interner_count(&tables->frames); i++)
		fprintf(out, "%s[%u,false,0,null,null,null,null,%zu,0]", i ? "," : "", i + 1,
			category_of(
				rows[*(const uint32_t *)interner_get(&tables->frames, i)].kind));
	fputs("]},\n\"stringTable\":[\"" SPREAD_NAME "\"", out);
	for (uint32_t i = 0; i < interner_count(&tables->frames); i++) {
		fputc(',', out);
		location_put(&rows[*(const uint32_t *)interner_get(&tables->frames, i)], out);
	}
	fputc(']', out);
}

static int spread_compare(const void *first, const void *second)
{
	const struct spread_key *a = first, *b = second;

	return COMPARE(a->thread, b->thread) ?: COMPARE(a->start, b->start);
}

/* Returns the first of the sorted spreads that is another thread's. */
static const struct spread_key *markers_write(const struct spread_key *spread,
					      const struct spread_key *end, uint32_t thread,
					      FILE *out)
{
	fputs(",\n\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,"
	      "\"category\":4,\"data\":5},\"data\":[",
	      out);
	for (size_t i = 0; spread < end && spread->thread == thread; spread++, i++) {
		fputs(i ? ",[0," : "[0,", out);
		milliseconds_put(spread->start, out);
		fputc(',', out);
		milliseconds_put(spread->end, out);
		fprintf(out, ",%d,0,null]", INTERVAL_MARKER);
	}
	fputs("]}", out);
	return spread;
}

/* Returns the first tick of the next thread. The caller closes the object. */
static const struct tick *thread_write(struct writer *writer, const struct tick *first)
{
	const struct thread_key *thread =
		interner_get(&writer->threads, writer->order.items[first->thread]);
	const struct tick *tick = first, *end = writer->ticks.items + writer->ticks.count;
	_cleanup_(tables_deinit) struct tables tables = {};
	FILE *out = writer->out;

	fputs("{\"name\":", out);
	json_put_string(*thread->name ? thread->name : "all threads", out);
	fputs(",\"processName\":", out);
	json_put_string(*thread->process ? thread->process : "all processes", out);
	fprintf(out,
		",\"pid\":%ld,\"tid\":%ld,\"processType\":\"default\",\"registerTime\":0,"
		"\"unregisterTime\":null,\n\"samples\":{\"schema\":{\"stack\":0,\"time\":1,"
		"\"responsiveness\":2%s},\"data\":[",
		thread->pid, thread->tid, writer->is_cpu ? ",\"threadCPUDelta\":3" : "");
	for (; tick < end && tick->thread == first->thread; tick++) {
		fprintf(out, "%s[%u,", tick > first ? "," : "",
			stack_find(writer, &tables, tick->sample));
		milliseconds_put(tick->time, out);
		/* Without its CPU time, a thread would be drawn as busy from one sample to the
		 * next. */
		fputs(",0", out);
		if (writer->is_cpu)
			json_put_number(1, (int64_t)writer->interval, out);
		fputc(']', out);
	}
	fputs("]}", out);
	stacks_write(&tables, out);
	frames_write(writer, &tables);
	return tick;
}

static void threads_write(struct writer *writer)
{
	_cleanup_(vector_freep) VECTOR(struct spread_key) spreads = {};
	const struct spread_key *spread;

	vector_reserve(&spreads, 1);
	for (uint32_t i = 0; i < interner_count(&writer->spreads); i++)
		vector_push(&spreads,
			    *(const struct spread_key *)interner_get(&writer->spreads, i));
	vector_sort(&spreads, spread_compare);
	spread = spreads.items;
	for (size_t i = 0; i < writer->ticks.count;) {
		uint32_t thread = writer->ticks.items[i].thread;

		fputs(i ? ",\n" : "\n", writer->out);
		i = thread_write(writer, &writer->ticks.items[i]) - writer->ticks.items;
		spread = markers_write(spread, spreads.items + spreads.count, thread, writer->out);
		fputc('}', writer->out);
	}
}

void firefox_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(writer_deinit) struct writer writer = writer_begin(profile, view);

	writer.out = out;
	function_table_init(&writer.functions, profile, BY_FUNCTION_AND_MODULE);
	ticks_collect(&writer);
	ticks_spread(&writer);
	meta_write(&writer, view);
	threads_write(&writer);
	fputs("]}\n", writer.out);
	if (writer.spread_total && !view->note)
		view->note = xasprintf(
			"%lu samples have no timestamp, so they are spread evenly under a marker; a snapshot with --timestamps has real ones",
			writer.spread_total);
}
