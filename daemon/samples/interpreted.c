#include "daemon/samples/interpreted.h"

#include "base/text.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/publish.h"
#include "daemon/samples/stack_copy.h"

const struct span *interpreted_span(const struct finisher *finisher,
				    const struct pending_sample *pending)
{
	const struct interpreted_end *end = &pending->sample->interpreted_end;

	return end->stop ? space_find(pending->space,
				      runtimes_code_address(&finisher->host->runtimes, end)) :
			   NULL;
}

void interpreted_check(const struct finisher *finisher, struct pending_sample *pending,
		       const struct span *span)
{
	const struct interpreted_end *end = &pending->sample->interpreted_end;
	struct attachment found =
		runtimes_attach(&finisher->host->runtimes, span->mapping, span->start, span->end);

	if (found.number && found.number == end->runtime && found.base == end->base)
		pending->attachment = found;
}

bool interpreted_takes(const struct pending_sample *pending, uint64_t pc, uint32_t sp)
{
	const struct interpreted_end *end = &pending->sample->interpreted_end;

	return pending->attachment.number && pc - end->code_start < end->code_size &&
	       (!end->first_frame || sp - (uint32_t)end->first_frame <= INT32_MAX);
}

enum stop interpreted_cross(struct pending_sample *pending)
{
	struct sample *sample = pending->sample;

	for (size_t i = 0; i < sample->interpreted_end.depth; i++) {
		const struct interpreted_frame *frame = &sample->interpreted.items[i];

		if (frame->ends_run && frame->anchor &&
		    frame->anchor - (uint32_t)sample->state.registers[ARCH_SP] <= INT32_MAX)
			return stack_copy_cross(sample, pending->space, frame->anchor);
	}
	return STOP_INTERPRETER;
}

static enum code_role role_of(const struct pending_sample *pending, size_t index)
{
	const struct mapping *mapping = pending->mappings.items[index];
	const struct file *walked = pending->attachment.file;
	uint64_t pc = pending->sample->frames.items[pending->sample->record.kernel_depth + index];
	enum code_role role;

	/* A stub that native code has called is just before the runtime's first frame. */
	if (index < pending->sample->stack_pointers.count &&
	    interpreted_takes(pending, pc, pending->sample->stack_pointers.items[index] + 1))
		return ROLE_CALL;
	if (mapping && mapping_is_jit(mapping))
		return walked && walked->facts.interpreter.runtime.has_jit ? ROLE_COMPILED :
									     ROLE_FOREIGN;
	if (!mapping || !mapping->file)
		return ROLE_FOREIGN;
	role = runtime_facts_role(&mapping->file->facts.interpreter, pc - mapping->bias);
	if (mapping->file == walked)
		return role;
	return role == ROLE_CALL ? ROLE_UNWALKED : ROLE_FOREIGN;
}

static bool is_in_runtime(const struct pending_sample *pending)
{
	vector_foreach(mapping, &pending->mappings)
		if (*mapping && (*mapping)->file &&
		    (*mapping)->file->facts.interpreter.runtime.kind)
			return true;
	return false;
}

bool interpreted_weave(const struct pending_sample *pending, struct woven_stack *stack)
{
	_cleanup_(vector_freep) struct buffer roles = {};
	const struct sample *sample = pending->sample;
	struct interpreted_end end = { .stop = STOP_WHOLE };

	if (pending->attachment.number)
		end = sample->interpreted_end;
	else if (!is_in_runtime(pending))
		return false;
	vector_reserve(&roles, pending->mappings.count);
	while (roles.count < pending->mappings.count)
		vector_push(&roles, role_of(pending, roles.count));
	weave(&(struct merge_input){ roles.items,
				     sample->frames.items + sample->record.kernel_depth,
				     roles.count, sample->stack_pointers.items,
				     sample->stack_pointers.count, sample->record.stop,
				     sample->interpreted.items, end },
	      stack);
	return true;
}

void interpreted_learn(const struct finisher *finisher, const struct pending_sample *pending)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct origin *origin = pending->space->origin;
	const struct file *executable = NULL;
	struct attachment attachment;

	if (!pending->sample->record.program || pending->attachment.number || origin->is_expected ||
	    !origin->executable || !is_in_runtime(pending))
		return;
	space_list(pending->space, &spans);
	attachment = spans_attach(&finisher->host->runtimes, &spans);
	vector_foreach(span, &spans) {
		const struct mapping *mapping = span->mapping;

		if (mapping->file && mapping->file->facts.format &&
		    text_equal(mapping->source->path, origin->executable))
			executable = mapping->file;
	}
	origin->is_expected = executable != NULL;
	if (executable && attachment.number)
		runtimes_expect(&finisher->host->runtimes, pending->sample->record.program,
				executable, &attachment);
}
