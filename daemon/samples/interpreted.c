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

bool interpreted_takes_generated(const struct pending_sample *pending)
{
	return pending->attachment.number &&
	       runtime_takes_generated(&pending->attachment.file->facts.interpreter.runtime);
}

bool interpreted_takes(const struct pending_sample *pending, const struct mapping *mapping,
		       uint64_t pc, uint32_t sp)
{
	const struct interpreted_end *end = &pending->sample->interpreted_end;

	if (!pending->attachment.number ||
	    (end->first_frame && sp - (uint32_t)end->first_frame > INT32_MAX))
		return false;
	return pc - end->code_start < end->code_size ||
	       (mapping && interpreted_takes_generated(pending) &&
		(mapping_is_jit(mapping) || mapping_has_builtin(mapping, pc)));
}

enum stop interpreted_cross(struct pending_sample *pending)
{
	struct sample *sample = pending->sample;

	for (size_t i = 0; i < sample->interpreted_end.depth; i++) {
		const struct interpreted_frame *frame = &sample->interpreted.items[i];

		if (frame->ends_run && frame->anchor == ANCHOR_IS_ROOT)
			return STOP_WHOLE;
		if (frame->ends_run && frame->anchor &&
		    frame->anchor - (uint32_t)sample->state.registers[ARCH_SP] <= INT32_MAX)
			return stack_copy_cross(sample, pending->space, frame,
						interpreted_takes_generated(pending));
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
	    interpreted_takes(pending, mapping, pc,
			      pending->sample->stack_pointers.items[index] + 1))
		return ROLE_CALL;
	if (mapping && mapping_is_jit(mapping))
		return walked && walked->facts.interpreter.runtime.has_jit ? ROLE_COMPILED :
									     ROLE_FOREIGN;
	if (!mapping || !mapping->file)
		return ROLE_FOREIGN;
	role = runtime_facts_role(&mapping->file->facts.interpreter, pc - mapping->bias);
	if (mapping->file == walked)
		return role;
	return role == ROLE_CALL ? ROLE_UNWALKED : role == ROLE_COLLECTOR ? role : ROLE_FOREIGN;
}

enum runtime_kind interpreted_kind(const struct pending_sample *pending)
{
	if (pending->attachment.number)
		return pending->attachment.file->facts.interpreter.runtime.kind;
	vector_foreach(mapping, &pending->mappings)
		if (*mapping && (*mapping)->file &&
		    (*mapping)->file->facts.interpreter.runtime.kind)
			return (*mapping)->file->facts.interpreter.runtime.kind;
	return RUNTIME_NONE;
}

static void woven_insert(struct woven_stack *stack, size_t place, struct woven_frame frame)
{
	if (stack->count >= MAX_USER_FRAMES)
		return;
	vector_push(stack, frame);
	memmove(stack->items + place + 1, stack->items + place,
		(stack->count - 1 - place) * sizeof(frame));
	stack->items[place] = frame;
}

/* A builtin with a name stays as the leaf, though it stands for a run. */
static bool is_leaf_shown(const struct pending_sample *pending, const struct buffer *roles)
{
	const struct mapping *mapping = roles->count ? pending->mappings.items[0] : NULL;
	const struct sample *sample = pending->sample;
	uint64_t pc = mapping ? sample->frames.items[sample->record.kernel_depth] : 0;

	return mapping && roles->items[0] == ROLE_CALL && mapping_has_builtin(mapping, pc) &&
	       runtime_facts_role(&mapping->file->facts.interpreter, pc - mapping->bias) ==
		       ROLE_OWN;
}

/* Drops what stands for an empty run, and puts a marker before the collector's outermost frame. */
static void woven_finish(const struct pending_sample *pending, const struct buffer *roles,
			 struct woven_stack *stack)
{
	size_t kept = 0, collector = 0;

	vector_foreach(frame, stack) {
		if (frame->is_interpreted && !frame->is_gap &&
		    pending->sample->interpreted.items[frame->index].key == KEY_NONE)
			continue;
		stack->items[kept++] = *frame;
		if (!frame->is_interpreted && roles->items[frame->index] == ROLE_COLLECTOR)
			collector = kept;
	}
	stack->count = kept;
	if (collector)
		woven_insert(
			stack, collector,
			(struct woven_frame){ .index = WOVEN_COLLECTION, .is_interpreted = true });
	if (is_leaf_shown(pending, roles) &&
	    (!kept || stack->items[0].is_interpreted || stack->items[0].index))
		woven_insert(stack, 0, (struct woven_frame){ .index = 0 });
}

bool interpreted_weave(const struct pending_sample *pending, struct woven_stack *stack)
{
	_cleanup_(vector_freep) struct buffer roles = {};
	const struct sample *sample = pending->sample;
	struct interpreted_end end = { .stop = STOP_WHOLE };

	if (pending->attachment.number)
		end = sample->interpreted_end;
	else if (!interpreted_kind(pending))
		return false;
	vector_reserve(&roles, pending->mappings.count);
	while (roles.count < pending->mappings.count)
		vector_push(&roles, role_of(pending, roles.count));
	reentries_fold(roles.items, roles.count);
	weave(&(struct merge_input){ roles.items,
				     sample->frames.items + sample->record.kernel_depth,
				     roles.count, sample->stack_pointers.items,
				     sample->stack_pointers.count, sample->record.stop,
				     sample->interpreted.items, end },
	      stack);
	woven_finish(pending, &roles, stack);
	return true;
}

void interpreted_learn(const struct finisher *finisher, const struct pending_sample *pending)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct origin *origin = pending->space->origin;
	const struct file *executable = NULL;
	struct attachment attachment;

	if (!pending->sample->record.program || pending->attachment.number || origin->is_expected ||
	    !origin->executable || !interpreted_kind(pending))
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
