#include "daemon/host/processes/kernel_code.h"

#include "base/alloc.h"

/* Past either limit, kallsyms is read again instead. */
#define MAX_PROGRAMS 8192
#define MAX_REMOVED 8192

#define MAX_DEPARTED 256

void kernel_code_deinit(struct kernel_code *code)
{
	vector_foreach(program, &code->programs)
		free(program->name);
	vector_foreach(program, &code->departed)
		free(program->name);
	vector_free(&code->programs);
	vector_free(&code->departed);
	vector_free(&code->removed);
	name_list_deinit(&code->names);
}

void kernel_code_forget(struct kernel_code *code)
{
	kernel_code_deinit(code);
	code->needs_reload = true;
}

/* @known is the program as it was loaded, or NULL. */
static void departure_note(struct kernel_code *code, const struct event *event,
			   const struct kernel_program *known, uint64_t serial)
{
	if (code->departed.count == MAX_DEPARTED) {
		free(code->departed.items[0].name);
		vector_remove(&code->departed, 0, 1);
	}
	vector_push(&code->departed,
		    (struct kernel_program){ .start = event->code.start,
					     .end = event->code.end,
					     .serial = known ? known->serial : serial,
					     .loaded_at = known ? known->loaded_at : 0,
					     .gone_at = event->time,
					     .module = kernel_code_module(&event->code),
					     .name = xstrdup((const char *)event->payload) });
}

void kernel_code_apply(struct kernel_code *code, const struct event *event, uint64_t *serials)
{
	const struct kernel_code_change *change = &event->code;
	size_t first, last, added = !change->is_gone;

	if (code->programs.count == MAX_PROGRAMS || code->removed.count == MAX_REMOVED)
		kernel_code_forget(code);
	if (change->start >= change->end)
		return;
	first = last = vector_upper_bound(&code->programs, end, change->start);
	while (last < code->programs.count && code->programs.items[last].start < change->end)
		free(code->programs.items[last++].name);
	if (change->is_gone) {
		departure_note(code, event, first < last ? &code->programs.items[first] : NULL,
			       (*serials)++);
		vector_push(&code->removed, change->start);
		/*
		 * A program that is older than the records has its frames under the common serial.
		 */
		code->serial = first == last ? (*serials)++ : code->serial;
	}
	vector_reserve(&code->programs, code->programs.count + 1);
	memmove(code->programs.items + first + added, code->programs.items + last,
		(code->programs.count - last) * sizeof(struct kernel_program));
	code->programs.count += added - (last - first);
	if (added)
		code->programs.items[first] =
			(struct kernel_program){ .start = change->start,
						 .end = change->end,
						 .serial = (*serials)++,
						 .loaded_at = event->time,
						 .module = kernel_code_module(change),
						 .name = xstrdup((const char *)event->payload) };
}

const struct kernel_program *kernel_code_find(const struct kernel_code *code, uint64_t address,
					      uint64_t time)
{
	size_t count = vector_upper_bound(&code->programs, start, address);

	for (size_t i = vector_upper_bound(&code->departed, gone_at, time);
	     i < code->departed.count; i++)
		if (address >= code->departed.items[i].start &&
		    address < code->departed.items[i].end)
			return &code->departed.items[i];
	return count && address < code->programs.items[count - 1].end ?
		       &code->programs.items[count - 1] :
		       NULL;
}
