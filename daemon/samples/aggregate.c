#include "daemon/samples/aggregate.h"

#include "base/cleanup.h"
#include "daemon/host/runtimes/expand.h"
#include "daemon/samples/interpreted.h"
#include "daemon/samples/victims.h"
#include "daemon/window/add.h"

static const char *attribute_name(const void *context, size_t index)
{
	return context_key(context, index);
}

static void windows_add(const struct finisher *finisher, const struct pending_sample *pending,
			const struct finished_sample *finished)
{
	window_add(pending_target(finisher, pending), finished);
	for (size_t i = FIRST_EXTRA_WINDOW; i < FINISHER_WINDOWS; i++)
		if (window_is_open(finisher->windows[i]) &&
		    pending->sample->record.header.time >= finisher->windows[i]->started)
			window_add(finisher->windows[i], finished);
}

static void stack_add(const struct finisher *finisher, const struct pending_sample *pending)
{
	_cleanup_(thread_labels_deinit) struct thread_labels thread_labels = {};
	_cleanup_(vector_freep) struct woven_stack woven = {};
	const struct sample *sample = pending->sample;
	const struct process *process =
		sample->labels.count ? pending_process(finisher, pending) : NULL;
	const struct labelling *labelling = pending_labels(finisher, pending);
	const struct finished_sample finished = {
		.sample = sample,
		.mappings = pending->mappings.items,
		.labels = &labelling->labels,
		.labelling = labelling->serial,
		.thread_labels = &thread_labels,
		.executable = pending->space->origin->executable,
		.jit = jits_find(&finisher->host->jits, &sample->record),
		.woven = interpreted_weave(pending, &woven) ? &woven : NULL,
		.definitions = &finisher->host->runtimes.definitions,
		.runtime = interpreted_kind(pending),
	};

	if (sample->labels.count)
		thread_labels_make(&sample->labels,
				   (struct attribute_names){ attribute_name,
							     process ? process->context : NULL },
				   finisher->reserved_keys, &thread_labels);
	windows_add(finisher, pending, &finished);
}

/* Nothing is left that tells whose sample it is. */
static void weight_add(const struct finisher *finisher, const struct pending_sample *pending)
{
	struct sample *sample = pending->sample;
	struct sample_record *record = &sample->record;

	sample->frames.count = record->kernel_depth = 0;
	record->pid = record->tid = 0;
	record->comm = record->thread_name = (union comm){ .text = WITHHELD_NAME };
	record->stop = STOP_WITHHELD;
	windows_add(finisher, pending,
		    &(struct finished_sample){
			    .sample = sample,
			    .labels = finisher->windows[OPEN_WINDOW]->settings->other_labels,
			    .thread_labels = &(struct thread_labels){} });
}

/* The frame has had to pass the checks of its mapping, whose rule has ended the walk. */
static void planted_root_drop(struct pending_sample *pending)
{
	struct sample *sample = pending->sample;

	if (!(sample->record.flags & SAMPLE_PLANTED_ROOT) || sample->record.stop != STOP_WHOLE ||
	    !pending->mappings.count)
		return;
	sample->frames.count--;
	pending->mappings.count--;
	sample->stack_pointers.count = MIN(sample->stack_pointers.count, pending->mappings.count);
}

void aggregate(const struct finisher *finisher, struct pending_sample *pending)
{
	if (pending->verdict == VERDICT_UNWANTED)
		return;
	if (pending->sample->oom)
		return victim_record(finisher, pending);
	planted_root_drop(pending);
	if (pending->verdict == VERDICT_WANTED)
		interpreted_learn(finisher, pending);
	if (finisher->hooks->weigh && !finisher->hooks->weigh(finisher->kind_state, pending))
		return;
	if (!pending->attachment.number)
		pending->sample->interpreted_end.depth = 0;
	else if (pending->sample->interpreted_end.code_size)
		definitions_expand(&finisher->host->runtimes.definitions, pending->sample);
	if (pending->verdict == VERDICT_WANTED)
		stack_add(finisher, pending);
	else
		weight_add(finisher, pending);
}
