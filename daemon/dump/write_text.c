#include "base/clock.h"
#include "base/text.h"
#include "daemon/dump/write.h"
#include "proto/profile/quantity.h"

/* Of one group. A holder or a deadlocked thread is listed in any case. */
#define MAX_LISTED_THREADS 10

struct writer {
	const struct dump *dump;
	const struct terminal *terminal;
	FILE *out;
};

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static void length_write(uint64_t length, FILE *out)
{
	if (length < MILLISECOND)
		fputs("under 1 ms", out);
	else if (length < SECOND)
		fprintf(out, "%lu ms", length / MILLISECOND);
	else if (length < MINUTE)
		fprintf(out, "%.1f s", (double)length / SECOND);
	else if (length < HOUR)
		fprintf(out, "%lu min %lu s", length / MINUTE, length % MINUTE / SECOND);
	else
		fprintf(out, "%lu h %lu min", length / HOUR, length % HOUR / MINUTE);
}

static void thread_name_write(const struct writer *writer, const struct dump_thread *thread)
{
	fprintf(writer->out, "%u", thread->tid);
	if (thread->name)
		fprintf(writer->out, " \"%s\"", dump_string(writer->dump, thread->name));
}

static void lock_write(const struct writer *writer, const struct dump_thread *thread)
{
	static const char *const holders[] = {
		[HOLDER_UNKNOWN] = "whose holder is not known",
		[HOLDER_UNRECORDED] = "which records no holder",
		[HOLDER_READERS] = "held by readers, whom it does not record",
		[HOLDER_GONE] = "held by a thread that this process no longer has",
		[HOLDER_THREAD] = "held by ",
	};
	const struct dump_lock *lock = &thread->lock;

	fprintf(writer->out, " waits for %s %#lx, %s", dump_string(writer->dump, lock->type),
		lock->address, holders[lock->holder_state]);
	if (!lock->holder)
		return;
	thread_name_write(writer, lock->holder);
	if (lock->holder->process != thread->process)
		fprintf(writer->out, " of process %u", lock->holder->process->pid);
}

static void deadlock_write(const struct writer *writer, const struct dump_threads *cycle)
{
	terminal_set_style(writer->terminal, STYLE_RED, writer->out);
	fprintf(writer->out, "Deadlock of %zu thread%s in process %u:", cycle->count,
		plural(cycle->count), cycle->items[0]->process->pid);
	terminal_set_style(writer->terminal, STYLE_PLAIN, writer->out);
	vector_foreach(thread, cycle) {
		fputs("\n  ", writer->out);
		thread_name_write(writer, *thread);
		lock_write(writer, *thread);
	}
	fputs("\n\n", writer->out);
}

static void process_write(const struct writer *writer, const struct dump_group *first)
{
	const struct dump_process *process = first->threads.items[0]->process;
	const struct dump_group *end = writer->dump->groups.items + writer->dump->groups.count;
	_cleanup_(vector_freep) struct buffer line = {};
	size_t count = 0;

	for (; first < end && first->threads.items[0]->process == process; first++)
		count += first->threads.count;
	buffer_printf(&line, "Process %u \"%s\", %zu thread%s", process->pid, process->comm.text,
		      count, plural(count));
	if (process->executable)
		buffer_printf(&line, ": %s", process->executable);
	if (process->runtime)
		buffer_printf(&line, " (%s %s)", runtime_title(process->runtime->runtime.kind),
			      process->runtime->version);
	terminal_put_line(writer->terminal, STYLE_BOLD, buffer_string(&line), writer->out);
}

static void thread_write(const struct writer *writer, const struct dump_thread *thread)
{
	fputs("  ", writer->out);
	thread_name_write(writer, thread);
	if (thread->waited) {
		fputs(", asleep for ", writer->out);
		length_write(thread->waited, writer->out);
		fputs(thread->lock.address ? "," : "", writer->out);
	}
	if (thread->lock.address)
		lock_write(writer, thread);
	fputc('\n', writer->out);
}

static void frame_write(const struct writer *writer, const struct dump_frame *frame)
{
	const char *module = text_base_name(dump_string(writer->dump, frame->module));
	const char *place = frame->file ? dump_string(writer->dump, frame->file) : module;

	fprintf(writer->out, "      %s", dump_string(writer->dump, frame->name));
	terminal_set_style(writer->terminal, STYLE_FAINT, writer->out);
	if (frame->file && frame->line)
		fprintf(writer->out, " (%s:%u)", place, frame->line);
	else if (*place && !dump_frame_is_unnamed(writer->dump, frame))
		fprintf(writer->out, *place == '[' ? " %s" : " (%s)", place);
	terminal_set_style(writer->terminal, STYLE_PLAIN, writer->out);
	fputc('\n', writer->out);
}

static void group_write(const struct writer *writer, const struct dump_threads *threads)
{
	const struct dump_thread *first = threads->items[0];
	const struct dump_frame *frames = interner_get(&writer->dump->stacks, first->stack);
	size_t listed = 0;

	terminal_set_style(writer->terminal, STYLE_BOLD, writer->out);
	fprintf(writer->out, "\n%zu thread%s, %s", threads->count, plural(threads->count),
		dump_state_name(first->state));
	if (first->wait && first->state != DUMP_STOPPED)
		fprintf(writer->out, " (%s)", dump_string(writer->dump, first->wait));
	terminal_set_style(writer->terminal, STYLE_PLAIN, writer->out);
	fputc('\n', writer->out);
	for (; listed < threads->count &&
	       (listed < MAX_LISTED_THREADS || threads->items[listed]->is_holder);
	     listed++)
		thread_write(writer, threads->items[listed]);
	if (listed < threads->count)
		fprintf(writer->out, "  and %zu more, which --json lists\n",
			threads->count - listed);
	for (size_t i = 0; i < dump_stack_depth(writer->dump, first->stack); i++)
		frame_write(writer, &frames[i]);
}

void dump_write_text(const struct dump *dump, const struct terminal *terminal, FILE *out)
{
	const struct writer writer = { .dump = dump, .terminal = terminal, .out = out };
	const struct dump_process *process = NULL;

	vector_foreach(cycle, &dump->deadlocks)
		deadlock_write(&writer, cycle);
	vector_foreach(group, &dump->groups) {
		if (group->threads.items[0]->process != process) {
			fputs(process ? "\n" : "", out);
			process = group->threads.items[0]->process;
			process_write(&writer, group);
		}
		group_write(&writer, &group->threads);
	}
}
