#include "daemon/kinds/interpreted.h"

#include "base/text.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/publish.h"

const struct span *interpreted_span(const struct walker *walker, const struct walk *walk)
{
	const struct interpreted_end *end = &walk->sample->interpreted_end;

	return end->stop ? space_find(walk->space,
				      runtimes_code_address(walker->processes->runtimes, end)) :
			   NULL;
}

void interpreted_check(const struct walker *walker, struct walk *walk, const struct span *span)
{
	const struct interpreted_end *end = &walk->sample->interpreted_end;
	struct attachment found = {};

	if (span)
		found = runtimes_attach(walker->processes->runtimes, span->mapping, span->start,
					span->end);
	if (found.number && found.number == end->runtime && found.base == end->base)
		walk->attachment = found;
	walk->is_runtime_checked = true;
}

static enum code_role role_of(const struct walk *walk, size_t index)
{
	const struct mapping *mapping = walk->mappings.items[index];
	const struct file *walked = walk->attachment.file;
	uint64_t pc = walk->sample->frames.items[walk->sample->record.kernel_depth + index];
	enum code_role role;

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

static bool is_in_runtime(const struct walk *walk)
{
	vector_foreach(mapping, &walk->mappings)
		if (*mapping && (*mapping)->file &&
		    (*mapping)->file->facts.interpreter.runtime.kind)
			return true;
	return false;
}

bool interpreted_weave(const struct walk *walk, struct woven_stack *stack)
{
	_cleanup_(vector_freep) struct buffer roles = {};
	const struct sample *sample = walk->sample;
	struct interpreted_end end = { .stop = STOP_WHOLE };

	if (walk->attachment.number)
		end = sample->interpreted_end;
	else if (!is_in_runtime(walk))
		return false;
	vector_reserve(&roles, walk->mappings.count);
	while (roles.count < walk->mappings.count)
		vector_push(&roles, role_of(walk, roles.count));
	weave(&(struct merge_input){ roles.items, sample->frames.items + sample->record.kernel_depth,
				 roles.count, sample->stack_pointers.items,
				 sample->stack_pointers.count, sample->record.stop,
				 sample->interpreted.items, end },
	      stack);
	return true;
}

void interpreted_learn(const struct walker *walker, const struct walk *walk)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct origin *origin = walk->space->origin;
	const struct file *executable = NULL;
	struct attachment attachment;

	if (!walk->sample->record.program || walk->attachment.number || origin->is_expected ||
	    !origin->executable || !is_in_runtime(walk))
		return;
	space_list(walk->space, &spans);
	attachment = spans_attach(walker->processes->runtimes, &spans);
	vector_foreach(span, &spans) {
		const struct mapping *mapping = span->mapping;

		if (mapping->file && mapping->file->facts.format &&
		    text_equal(mapping->source->path, origin->executable))
			executable = mapping->file;
	}
	origin->is_expected = executable != NULL;
	if (executable && attachment.number)
		runtimes_expect(walker->processes->runtimes, walk->sample->record.program,
				executable, &attachment);
}
