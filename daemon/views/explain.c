#include "daemon/views/explain.h"

#include "base/cleanup.h"
#include "daemon/common/log.h"
#include "proto/profile/shortfall.h"

#define MAX_LISTED 3

struct phrase explain_whole_share(const struct counters *counters)
{
	uint64_t stacks = counters->stops[STOP_WHOLE];
	struct phrase phrase = {};

	for (int stop = STOP_FIRST_TRUNCATED; stop < STOP_COUNT; stop++)
		stacks += counters->stops[stop];
	if (stacks)
		snprintf(phrase.text, sizeof(phrase.text), ", %.1f%% whole stacks",
			 counters_whole_share(counters));
	return phrase;
}

void explain_shortfall(const struct profile *profile)
{
	struct shortfall shortfall = {};

	if (shortfall_add(&shortfall, profile))
		log_line("naming was cut short, so %s", shortfall_describe(shortfall));
	if (shortfall.thinned)
		log_line("the CPU limit lowered the rate, " THINNED_WARNING);
}

static const char *processes_describe(const struct selected_processes *processes,
				      struct buffer *out)
{
	for (size_t i = 0; i < MIN(processes->count, MAX_LISTED); i++)
		buffer_printf(out, "%s%s (pid %u)", i ? ", " : "", processes->items[i].comm.text,
			      processes->items[i].pid);
	if (processes->count > MAX_LISTED)
		buffer_printf(out, " and %zu more", processes->count - MAX_LISTED);
	return buffer_string(out);
}

static void globs_describe(const char *option, const struct string_vector *globs,
			   struct buffer *out)
{
	vector_foreach(glob, globs)
		buffer_printf(out, "%s--%s %.100s", out->count ? " or " : "", option, *glob);
}

static bool has_exclusions(const struct selection *selection)
{
	return !selection_is_everything(&(struct selection){ .wanted = selection->excluded });
}

static void no_match_explain(const struct selection *selection)
{
	_cleanup_(vector_freep) struct buffer terms = {};
	const struct criteria *wanted = &selection->wanted;
	const char *unless = has_exclusions(selection) ? " without being excluded" : "";

	globs_describe("comm", &wanted->comms, &terms);
	globs_describe("exe", &wanted->executables, &terms);
	globs_describe("service", &wanted->services, &terms);
	globs_describe("unit", &wanted->units, &terms);
	globs_describe("pod", &wanted->pods, &terms);
	globs_describe("container", &wanted->containers, &terms);
	if (terms.count)
		log_line("no process matches %s%s; lsprofd --once lists the names of busy ones",
			 buffer_string(&terms), unless);
	else if (wanted->cgroups.count)
		log_line("no process matches --cgroup%s; look in its cgroup.procs", unless);
	else
		log_line("the chosen processes have ended%s",
			 has_exclusions(selection) ? ", or are excluded" : " without a sample");
}

void explain_no_samples(const struct selection *selection, enum kind kind,
			const struct selected_processes *alive)
{
	_cleanup_(vector_freep) struct buffer names = {};

	if (selection_is_everything(selection))
		return;
	if (!alive->count)
		no_match_explain(selection);
	else if (kind == KIND_CPU)
		log_line(
			"%s matched, but %s asleep or ran too briefly for a sample; --profile wall shows the waits",
			processes_describe(alive, &names), alive->count > 1 ? "were" : "was");
}

void explain_survivors(const char *command, const struct selected_processes *alive)
{
	_cleanup_(vector_freep) struct buffer names = {};

	log_line(
		"the profile ended when %s exited, and %s still %s; keep it in the foreground, or go on with --once --pid %u",
		command, processes_describe(alive, &names), alive->count > 1 ? "run" : "runs",
		alive->items[0].pid);
}
