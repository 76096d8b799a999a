#include "daemon/dump/listing.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/io.h"

static struct dump_thread *thread_update(struct dump *dump, const struct thread_record *record)
{
	struct dump_thread *thread = hashmap_get(&dump->threads, &record->tid);
	struct dump_process *process = hashmap_get(&dump->processes, &record->pid);

	if (!process) {
		process = NEW(struct dump_process);
		process->pid = record->pid;
		hashmap_put(&dump->processes, process);
	}
	if (!thread) {
		thread = NEW(struct dump_thread);
		thread->tid = record->tid;
		thread->process = process;
		thread->first = *record;
		hashmap_put(&dump->threads, thread);
		vector_push(&process->threads, thread);
	}
	/* Otherwise the thread has ended, and another process has reused its id. */
	if (thread->process == process) {
		thread->latest = *record;
		thread->listing = dump->listings;
	}
	return thread;
}

static void probe_add(struct sample_record record, const struct sampler_maps *maps,
		      struct timeline *timeline)
{
	struct sample *sample = NEW(struct sample);

	record.weight = record.user_depth = 0;
	record.stop = STOP_MOVED_ON;
	memset(&record.wait, 0, sizeof(record.wait));
	sample_complete(sample, &record, sizeof(record), maps->clock_offset);
	timeline_add_sample(timeline, maps->sampler, sample);
}

static int records_read(const struct sampler_maps *maps, struct buffer *bytes)
{
	_cleanup_(closep) int list = bpf_iter_create(maps->threads);

	return list < 0 ? -errno : io_read_rest(list, GIB, bytes);
}

int dump_list_threads(struct dump *dump, const struct sampler_maps *maps, struct timeline *timeline)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	_cleanup_(interner_deinit) struct interner probed = {};
	int err = records_read(maps, &bytes);
	struct cursor rest = cursor_over(bytes.items, bytes.count);

	if (err)
		return err;
	dump->listings++;
	for (const void *next; (next = cursor_bytes(&rest, sizeof(struct thread_record)));) {
		struct thread_record record = *(const struct thread_record *)next;
		const struct sample_record *sample =
			record.has_sample ? (const void *)cursor_bytes(&rest, sizeof(*sample)) :
					    NULL;
		struct dump_thread *thread;
		uint32_t count = interner_count(&probed);

		record.time += maps->clock_offset;
		thread = thread_update(dump, &record);
		if (!sample || dump->listings > 1 || record.pid == (uint32_t)getpid())
			continue;
		thread->is_candidate = true;
		memcpy(thread->comm.text, sample->thread_name.text, COMM_SIZE - 1);
		memcpy(thread->process->comm.text, sample->comm.text, COMM_SIZE - 1);
		if (interner_add(&probed, &record.pid, sizeof(record.pid)) == count)
			probe_add(*sample, maps, timeline);
	}
	return 0;
}
