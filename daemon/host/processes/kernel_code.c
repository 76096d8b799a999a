#include "daemon/host/processes/kernel_code.h"

#include "base/alloc.h"

/* Past either limit, kallsyms is read again instead. */
#define MAX_PROGRAMS 8192
#define MAX_REMOVED 8192

void kernel_code_deinit(struct kernel_code *code)
{
	vector_foreach(program, &code->programs)
		free(program->name);
	vector_free(&code->programs);
	vector_free(&code->removed);
}

void kernel_code_forget(struct kernel_code *code)
{
	kernel_code_deinit(code);
	code->needs_reload = true;
}

void kernel_code_apply(struct kernel_code *code, const struct event *event, uint64_t serial)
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
		vector_push(&code->removed, change->start);
		/*
		 * A program that is older than the records has its frames under the common serial.
		 */
		code->serial = first == last ? serial : code->serial;
	}
	vector_reserve(&code->programs, code->programs.count + 1);
	memmove(code->programs.items + first + added, code->programs.items + last,
		(code->programs.count - last) * sizeof(struct kernel_program));
	code->programs.count += added - (last - first);
	if (added)
		code->programs.items[first] =
			(struct kernel_program){ change->start,
						 change->end,
						 serial,
						 event->time,
						 kernel_code_module(change),
						 xstrdup((const char *)event->payload) };
}

const struct kernel_program *kernel_code_find(const struct kernel_code *code, uint64_t address)
{
	size_t count = vector_upper_bound(&code->programs, start, address);

	return count && address < code->programs.items[count - 1].end ?
		       &code->programs.items[count - 1] :
		       NULL;
}
