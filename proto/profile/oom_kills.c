#include "proto/profile/oom_kills.h"

#include <jansson.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define COMMENT_PREFIX "#oom_kill "

/* Even if JSON doubles each byte, the two paths and the service fit into a comment. */
#define MAX_TEXT 512
#define MAX_SUMMARY_SERVICE 100

/* Kills that are closer together than this are one burst. */
#define BURST_GAP SECOND

/* The year 2200, and more bytes than any machine has. */
#define LATEST_MILLISECOND 7258118400000
#define MAX_NUMBER (1L << 60)

static json_t *text_pack(const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, MAX_TEXT);
	return json_string(buffer_string(&inert));
}

bool oom_kill_is_comment(const char *comment)
{
	return text_after(comment, COMMENT_PREFIX);
}

bool oom_kills_exist(const struct profile *profile)
{
	vector_foreach(comment, &profile->comments)
		if (oom_kill_is_comment(profile_string(profile, *comment)))
			return true;
	return false;
}

void oom_kill_note(const struct oom_kill *kill, struct profile *profile)
{
	json_t *labels = json_pack("{so}", SERVICE_KEY, text_pack(oom_kill_service(kill)));
	json_auto_t *document = json_pack(
		"{sI,sI,so,so,sI,sI,sI,sI,so,so,sI,so}", "time_ms", kill->time / MILLISECOND, "pid",
		kill->pid, "comm", text_pack(kill->comm), "cgroup", text_pack(kill->cgroup),
		"anonymous_bytes", kill->anonymous, "file_bytes", kill->file, "shared_bytes",
		kill->shared, "swap_bytes", kill->swap, "cause", text_pack(kill->cause),
		"limit_cgroup", text_pack(kill->limit_cgroup), "limit_bytes", kill->limit, "labels",
		labels);
	char comment[PROFILE_MAX_STRING] = COMMENT_PREFIX;
	size_t start = strlen(comment), room = sizeof(comment) - start - 1;

	vector_foreach(label, &kill->labels) {
		json_object_set_new(labels, label->key, text_pack(label->value));
		if (json_dumpb(document, NULL, 0, JSON_COMPACT) > room)
			json_object_del(labels, label->key);
	}
	json_dumpb(document, comment + start, room, JSON_COMPACT);
	vector_push(&profile->comments, profile_add_string(profile, comment));
}

static const char *text_get(const json_t *document, const char *key)
{
	return json_string_value(json_object_get(document, key)) ?: "";
}

static uint64_t number_get(const json_t *document, const char *key, json_int_t limit)
{
	json_int_t number = json_integer_value(json_object_get(document, key));

	return number > 0 && number < limit ? number : 0;
}

/* Appends the kill, if @comment is one. */
static bool comment_parse(const char *comment, struct oom_kills *kills)
{
	const char *text = text_after(comment, COMMENT_PREFIX), *key;
	json_auto_t *document = text ? json_loads(text, 0, NULL) : NULL;
	struct oom_kill kill = {
		.time = number_get(document, "time_ms", LATEST_MILLISECOND) * MILLISECOND,
		.pid = number_get(document, "pid", INT32_MAX),
		.comm = text_get(document, "comm"),
		.cgroup = text_get(document, "cgroup"),
		.anonymous = number_get(document, "anonymous_bytes", MAX_NUMBER),
		.file = number_get(document, "file_bytes", MAX_NUMBER),
		.shared = number_get(document, "shared_bytes", MAX_NUMBER),
		.swap = number_get(document, "swap_bytes", MAX_NUMBER),
		.cause = text_get(document, "cause"),
		.limit_cgroup = text_get(document, "limit_cgroup"),
		.limit = number_get(document, "limit_bytes", MAX_NUMBER),
	};
	json_t *value;

	if (!kill.time)
		return false;
	json_object_foreach(json_object_get(document, "labels"), key, value)
		if (json_is_string(value))
			vector_push(
				&kill.labels,
				(struct label){ .key = key, .value = json_string_value(value) });
	vector_push(kills, kill);
	vector_push(&kills->documents, json_incref(document));
	return true;
}

void oom_kills_deinit(struct oom_kills *kills)
{
	vector_foreach(kill, kills)
		vector_free(&kill->labels);
	vector_foreach(document, &kills->documents)
		json_decref(*document);
	vector_free(&kills->documents);
	vector_free(kills);
}

static int kill_compare(const void *first, const void *second)
{
	const struct oom_kill *a = first, *b = second;

	return COMPARE(a->time, b->time) ?: COMPARE(a->pid, b->pid);
}

void oom_kills_list(const struct profile *profile, struct oom_kills *ret)
{
	vector_foreach(comment, &profile->comments)
		comment_parse(profile_string(profile, *comment), ret);
	vector_sort(ret, kill_compare);
}

static uint64_t memory_of(const struct oom_kill *kill)
{
	return kill->anonymous + kill->file + kill->shared + kill->swap;
}

/* Returns the largest victim of the burst that ends before *@end, and moves that to its start. */
static size_t burst_take(const struct oom_kills *kills, size_t *end)
{
	size_t largest = --*end;

	while (*end && kills->items[*end].time - kills->items[*end - 1].time < BURST_GAP)
		if (memory_of(&kills->items[--*end]) > memory_of(&kills->items[largest]))
			largest = *end;
	return largest;
}

size_t oom_kills_shorten(struct oom_kills *kills, size_t limit)
{
	_cleanup_(freep) bool *is_kept = xcalloc(kills->count, sizeof(bool));
	size_t count = kills->count, kept = 0;

	for (size_t end = count; end && kept < limit; kept++)
		is_kept[burst_take(kills, &end)] = true;
	for (size_t i = count; i-- && kept < limit;) {
		kept += !is_kept[i];
		is_kept[i] = true;
	}
	kills->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (is_kept[i])
			kills->items[kills->count++] = kills->items[i];
		else
			vector_free(&kills->items[i].labels);
	}
	return count - kills->count;
}

/* A kill is chosen as a sample with the labels of its process would be. */
static bool is_chosen(const struct oom_kill *kill, const struct selector *selector)
{
	_cleanup_(profile_destroyp) struct profile *strings = profile_create();
	_cleanup_(vector_freep) VECTOR(struct profile_label) labels = {};
	struct profile_label own = { .key = profile_add_string(strings, "pid"),
				     .number = (int64_t)kill->pid };

	vector_push(&labels, own);
	own = (struct profile_label){ .key = profile_add_string(strings, "comm"),
				      .text = profile_add_string(strings, kill->comm) };
	vector_push(&labels, own);
	vector_foreach(label, &kill->labels) {
		own = (struct profile_label){ .key = profile_add_string(strings, label->key),
					      .text = profile_add_string(strings, label->value) };
		vector_push(&labels, own);
	}
	return selector_matches(
		selector, strings,
		&(struct profile_sample){ .labels = labels.items, .label_count = labels.count });
}

void oom_kills_copy(const struct profile *from, const struct selector *selector, struct profile *to)
{
	vector_foreach(comment, &from->comments) {
		_cleanup_(oom_kills_deinit) struct oom_kills one = {};
		const char *text = profile_string(from, *comment);
		uint32_t count = interner_count(&to->strings);

		if (selector && !selector_is_empty(selector) ?
			    !comment_parse(text, &one) || !is_chosen(one.items, selector) :
			    !oom_kill_is_comment(text))
			continue;
		if (profile_add_string(to, text) == count)
			vector_push(&to->comments, count);
	}
}

void oom_kills_keep_range(struct profile *profile, uint64_t since, uint64_t until)
{
	size_t comments = 0;

	vector_foreach(comment, &profile->comments) {
		_cleanup_(oom_kills_deinit) struct oom_kills one = {};
		const char *text = profile_string(profile, *comment);
		bool is_within = comment_parse(text, &one) && one.items->time >= since &&
				 one.items->time < until;

		if (is_within || !oom_kill_is_comment(text))
			profile->comments.items[comments++] = *comment;
	}
	profile->comments.count = comments;
}

void oom_kills_summarize(const struct profile *profile, size_t limit, struct buffer *out)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};

	oom_kills_list(profile, &kills);
	vector_foreach(kill, &kills) {
		size_t before = out->count;

		buffer_printf(out, "%lu ", kill->time / MILLISECOND);
		text_append_inert(out, oom_kill_service(kill), MAX_SUMMARY_SERVICE);
		buffer_append_string(out, "\n");
		if (out->count > limit) {
			out->count = before;
			return;
		}
	}
}

void oom_kill_describe_victim(const struct oom_kill *kill, struct buffer *out)
{
	buffer_append_string(out, kill->comm);
	if (kill->pid)
		buffer_printf(out, " (pid %lu)", kill->pid);
	if (*oom_kill_service(kill))
		buffer_printf(out, ", service %s", oom_kill_service(kill));
	if (*kill->cgroup)
		buffer_printf(out, ", cgroup %s", kill->cgroup);
}

void oom_kill_describe_memory(const struct oom_kill *kill, struct buffer *out)
{
	struct scale scale = scale_choose("bytes", memory_of(kill));

	if (!memory_of(kill))
		return buffer_append_string(out, "its memory is not known");
	buffer_printf(out, "it held %s: %s anonymous, %s file, %s shared",
		      scale_format(scale, (int64_t)memory_of(kill), false).text,
		      scale_format(scale, (int64_t)kill->anonymous, false).text,
		      scale_format(scale, (int64_t)kill->file, false).text,
		      scale_format(scale, (int64_t)kill->shared, false).text);
	if (kill->swap)
		buffer_printf(out, ", %s in swap",
			      scale_format(scale, (int64_t)kill->swap, false).text);
}

void oom_kill_describe_cause(const struct oom_kill *kill, struct buffer *out)
{
	struct phrase limit =
		scale_format(scale_choose("bytes", kill->limit), (int64_t)kill->limit, false);

	if (text_equal(kill->cause, OOM_CAUSE_CGROUP) && *kill->limit_cgroup)
		buffer_printf(out, "the cgroup %s hit its limit of %s", kill->limit_cgroup,
			      limit.text);
	else if (text_equal(kill->cause, OOM_CAUSE_CGROUP))
		buffer_printf(out, "a cgroup hit its limit of %s", limit.text);
	else if (text_equal(kill->cause, OOM_CAUSE_HOST))
		buffer_printf(out, "the host ran out of its %s", limit.text);
	else if (text_equal(kill->cause, OOM_CAUSE_NODES))
		buffer_printf(out, "a set of NUMA nodes ran out of its %s", limit.text);
	else if (text_equal(kill->cause, OOM_CAUSE_SYSRQ))
		buffer_append_string(out, "SysRq asked for the kill");
	else
		buffer_append_string(out, "whose limit was hit is not known");
}
