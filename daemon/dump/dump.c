#include "daemon/dump/dump.h"

#include "base/text.h"

void dump_init(struct dump *dump)
{
	*dump = (struct dump){ .threads = HASHMAP_INIT(uint32_t),
			       .processes = HASHMAP_INIT(uint32_t) };
	/* Stack 0 is empty. */
	interner_add_string(&dump->stacks, "");
}

void dump_deinit(struct dump *dump)
{
	struct dump_process *process;

	hashmap_foreach(process, &dump->processes) {
		free(process->executable);
		free(process->runtime);
		vector_free(&process->threads);
	}
	hashmap_deinit_free(&dump->processes);
	hashmap_deinit_free(&dump->threads);
	vector_foreach(group, &dump->groups)
		vector_free(&group->threads);
	vector_free(&dump->groups);
	vector_foreach(deadlock, &dump->deadlocks)
		vector_free(deadlock);
	vector_free(&dump->deadlocks);
	vector_free(&dump->shown);
	interner_deinit(&dump->stacks);
	profile_destroy(dump->profile);
}

enum dump_state dump_state_of(uint32_t kernel_state)
{
	if (!kernel_state)
		return DUMP_RUNNING;
	if (kernel_state & (THREAD_STOPPED | THREAD_TRACED))
		return DUMP_STOPPED;
	return kernel_state & THREAD_UNINTERRUPTIBLE && !(kernel_state & THREAD_NO_LOAD) ?
		       DUMP_UNINTERRUPTIBLE :
		       DUMP_SLEEPING;
}

const char *dump_state_name(enum dump_state state)
{
	static const char *const names[] = {
		[DUMP_RUNNING] = "running",   [DUMP_RUNNABLE] = "runnable",
		[DUMP_SLEEPING] = "sleeping", [DUMP_UNINTERRUPTIBLE] = "uninterruptible",
		[DUMP_STOPPED] = "stopped",
	};

	return names[state];
}

bool dump_frame_is_unnamed(const struct dump *dump, const struct dump_frame *frame)
{
	const char *rest = text_after(dump_string(dump, frame->name),
				      text_base_name(dump_string(dump, frame->module)));

	return rest && text_after(rest, "+0x");
}
