#include "daemon/views/oom.h"

#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/views/json_text.h"
#include "daemon/views/shell.h"
#include "proto/profile/oom_kills.h"

#define PAGE_KILLS 1000
#define INDENT "  "

static struct oom_leads leads_of(const struct oom_kill *kill, const struct view *view)
{
	struct oom_leads own = {};

	if (view->oom_leads)
		vector_foreach(lead, view->oom_leads)
			if (lead->time == kill->time && lead->pid == kill->pid)
				vector_push(&own, *lead);
	return own;
}

/* As --since takes it, in any time zone. */
static void moment_append(uint64_t time, struct buffer *out)
{
	time_t seconds = (time_t)(time / SECOND);
	struct tm utc;
	char text[32];

	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
	buffer_printf(out, "%s.%03luZ", text, time % SECOND / MILLISECOND);
}

static char *command_make(const struct oom_lead *lead, const struct view *view)
{
	struct buffer text = {};

	buffer_append_string(&text, "lsprofd report ");
	if (view->state_dir) {
		buffer_append_string(&text, "--state-dir ");
		shell_append_word(&text, view->state_dir);
		buffer_append_string(&text, " ");
	}
	buffer_printf(&text, "--profile %s --pid %lu --since ", kinds[lead->kind].name, lead->pid);
	moment_append(lead->since, &text);
	buffer_append_string(&text, " --until ");
	moment_append(lead->until, &text);
	return buffer_string(&text);
}

static char *part_make(void (*describe)(const struct oom_kill *, struct buffer *),
		       const struct oom_kill *kill, const char *prefix)
{
	struct buffer text = {};

	buffer_append_string(&text, prefix);
	describe(kill, &text);
	return buffer_string(&text);
}

/* Returns the number of lines. A command is never shortened, so that a shell can take it. */
static size_t kill_write(const struct oom_kill *kill, const struct view *view, FILE *out)
{
	_cleanup_(freep) char *date = xasprintf("%s  ", date_format(kill->time).text);
	_cleanup_(freep) char *victim = part_make(oom_kill_describe_victim, kill, date);
	_cleanup_(freep) char *cause = part_make(oom_kill_describe_cause, kill, INDENT);
	_cleanup_(freep) char *memory = part_make(oom_kill_describe_memory, kill, INDENT);
	_cleanup_(vector_freep) struct oom_leads leads = leads_of(kill, view);

	terminal_put_line(&view->terminal, STYLE_RED, victim, out);
	terminal_put_line(&view->terminal, STYLE_PLAIN, cause, out);
	terminal_put_line(&view->terminal, STYLE_PLAIN, memory, out);
	vector_foreach(lead, &leads) {
		_cleanup_(freep) char *command = command_make(lead, view);

		fprintf(out, INDENT "its stacks: %s\n", command);
	}
	/* A terminal usually wraps a command. */
	return 3 + 2 * leads.count;
}

size_t oom_write(const struct profile *profile, const struct view *view, FILE *out)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};
	_cleanup_(freep) char *rest = NULL;
	size_t left_out, lines = 2;

	oom_kills_list(profile, &kills);
	if (!kills.count)
		return 0;
	left_out = oom_kills_shorten(&kills, view->rows ?: OOM_USUAL_ROWS);
	fputc('\n', out);
	terminal_put_line(&view->terminal, STYLE_BOLD, "OOM KILLS", out);
	vector_foreach(kill, &kills)
		lines += kill_write(kill, view, out);
	if (!left_out)
		return lines;
	rest = xasprintf("and %zu more; --rows shows them", left_out);
	terminal_put_line(&view->terminal, STYLE_FAINT, rest, out);
	return lines + 1;
}

static void text_write(const char *key, const char *text, FILE *out)
{
	fprintf(out, ",\"%s\":", key);
	json_put_string(text, out);
}

/* Leaves the object open. */
static void victim_write(size_t index, const struct oom_kill *kill, FILE *out)
{
	json_put_comma(index, out);
	fprintf(out, "\n{\"time_ms\":%lu,\"pid\":%lu", kill->time / MILLISECOND, kill->pid);
	text_write("comm", kill->comm, out);
	text_write("service", oom_kill_service(kill), out);
}

static void leads_write(const struct oom_kill *kill, const struct view *view, FILE *out)
{
	_cleanup_(vector_freep) struct oom_leads leads = leads_of(kill, view);

	fputs(",\"stacks\":[", out);
	vector_foreach(lead, &leads) {
		_cleanup_(freep) char *command = command_make(lead, view);

		json_put_comma(lead - leads.items, out);
		fprintf(out, "{\"profile\":\"%s\",\"since_ms\":%lu,\"until_ms\":%lu",
			kinds[lead->kind].name, lead->since / MILLISECOND,
			lead->until / MILLISECOND);
		text_write("command", command, out);
		fputc('}', out);
	}
	fputc(']', out);
}

void oom_write_json(const struct profile *profile, const struct view *view, FILE *out)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};

	oom_kills_list(profile, &kills);
	fputc('[', out);
	vector_foreach(kill, &kills) {
		victim_write(kill - kills.items, kill, out);
		text_write("cgroup", kill->cgroup, out);
		fprintf(out, ",\"anonymous_bytes\":%lu,\"file_bytes\":%lu", kill->anonymous,
			kill->file);
		fprintf(out, ",\"shared_bytes\":%lu,\"swap_bytes\":%lu", kill->shared, kill->swap);
		text_write("cause", kill->cause, out);
		text_write("limit_cgroup", kill->limit_cgroup, out);
		fprintf(out, ",\"limit_bytes\":%lu,\"labels\":{", kill->limit);
		vector_foreach(label, &kill->labels) {
			json_put_comma(label - kill->labels.items, out);
			json_put_string(label->key, out);
			fputc(':', out);
			json_put_string(label->value, out);
		}
		fputc('}', out);
		leads_write(kill, view, out);
		fputc('}', out);
	}
	fputc(']', out);
}

void oom_write_page_data(const struct profile *profile, const struct view *view, FILE *out)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};

	oom_kills_list(profile, &kills);
	fprintf(out, "{\"leftOut\":%zu,\"items\":[", oom_kills_shorten(&kills, PAGE_KILLS));
	vector_foreach(kill, &kills) {
		_cleanup_(freep) char *victim = part_make(oom_kill_describe_victim, kill, "");
		_cleanup_(freep) char *cause = part_make(oom_kill_describe_cause, kill, "");
		_cleanup_(freep) char *memory = part_make(oom_kill_describe_memory, kill, "");

		victim_write(kill - kills.items, kill, out);
		text_write("victim", victim, out);
		text_write("cause", cause, out);
		text_write("memory", memory, out);
		leads_write(kill, view, out);
		fputc('}', out);
	}
	fputs("]}", out);
}
