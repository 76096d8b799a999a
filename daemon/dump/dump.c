#include "daemon/dump/dump.h"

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

const char *dump_state_name(enum dump_state state)
{
	static const char *const names[] = {
		[DUMP_RUNNING] = "running",   [DUMP_RUNNABLE] = "runnable",
		[DUMP_SLEEPING] = "sleeping", [DUMP_UNINTERRUPTIBLE] = "uninterruptible",
		[DUMP_STOPPED] = "stopped",
	};

	return names[state];
}
