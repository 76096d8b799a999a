#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/common/json.h"
#include "daemon/dump/write.h"

static json_t *text_or_null(const struct dump *dump, uint32_t string)
{
	return json_inert(string ? dump_string(dump, string) : NULL);
}

static json_t *frames_describe(const struct dump *dump, uint32_t stack)
{
	const struct dump_frame *frames = interner_get(&dump->stacks, stack);
	json_t *list = json_array();

	for (const struct dump_frame *frame = frames;
	     frame < frames + dump_stack_depth(dump, stack); frame++)
		json_array_append_new(
			list,
			json_pack("{so so so so ss}", "function", text_or_null(dump, frame->name),
				  "file", text_or_null(dump, frame->file), "line",
				  frame->line ? json_integer(frame->line) : json_null(), "module",
				  text_or_null(dump, frame->module), "language",
				  frame_kind_name(frame->kind)));
	return list;
}

static json_t *lock_describe(const struct dump *dump, const struct dump_lock *lock)
{
	static const char *const holders[] = {
		[HOLDER_UNKNOWN] = "unknown", [HOLDER_UNRECORDED] = "unrecorded",
		[HOLDER_READERS] = "readers", [HOLDER_GONE] = "gone",
		[HOLDER_THREAD] = "thread",
	};

	if (!lock->address)
		return json_null();
	return json_pack("{so so ss so}", "type", text_or_null(dump, lock->type), "address",
			 json_sprintf("%#lx", lock->address), "holder", holders[lock->holder_state],
			 "holder_tid",
			 lock->holder ? json_integer(lock->holder->tid) : json_null());
}

static json_t *thread_describe(const struct dump *dump, const struct dump_thread *thread)
{
	return json_pack("{sI sI so so so so}", "tid", (json_int_t)thread->tid, "namespace_tid",
			 (json_int_t)thread->first.own_tid, "name",
			 json_inert(dump_string(dump, thread->name)), "comm",
			 json_inert(thread->comm.text), "asleep_seconds",
			 thread->waited ? json_real((double)thread->waited / SECOND) : json_null(),
			 "lock", lock_describe(dump, &thread->lock));
}

static json_t *group_describe(const struct dump *dump, const struct dump_threads *threads)
{
	const struct dump_thread *first = threads->items[0];
	json_t *list = json_array();

	vector_foreach(thread, threads)
		json_array_append_new(list, thread_describe(dump, *thread));
	return json_pack("{ss so so so}", "state", dump_state_name(first->state), "wait",
			 text_or_null(dump, first->wait), "threads", list, "frames",
			 frames_describe(dump, first->stack));
}

static json_t *process_describe(const struct dump_process *process, json_t *groups)
{
	const struct runtime_facts *facts = process->runtime;

	return json_pack(
		"{sI so so so so so}", "pid", (json_int_t)process->pid, "comm",
		json_inert(process->comm.text), "executable", json_inert(process->executable),
		"runtime", json_inert(facts ? runtime_name(facts->runtime.kind) : NULL),
		"runtime_version", json_inert(facts ? facts->version : NULL), "groups", groups);
}

void dump_print_json(const struct dump *dump)
{
	json_t *processes = json_array(), *deadlocks = json_array(), *groups = NULL, *document;
	const struct dump_process *process = NULL;

	vector_foreach(group, &dump->groups) {
		if (group->threads.items[0]->process != process) {
			process = group->threads.items[0]->process;
			groups = json_array();
			json_array_append_new(processes, process_describe(process, groups));
		}
		json_array_append_new(groups, group_describe(dump, &group->threads));
	}
	vector_foreach(cycle, &dump->deadlocks) {
		json_t *tids = json_array();

		vector_foreach(thread, cycle)
			json_array_append_new(tids, json_integer((*thread)->tid));
		json_array_append_new(deadlocks, tids);
	}
	document = xchecked(json_pack("{sf so so}", "time", (double)dump->time / SECOND,
				      "deadlocks", deadlocks, "processes", processes));
	json_print(document);
	json_decref(document);
}
