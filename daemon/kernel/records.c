#include "daemon/kernel/records.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/io.h"
#include "daemon/kernel/timer_keeper.h"

/* An mmap record with the longest path. */
#define MAX_RECORD_SIZE (PATH_MAX + 128)

/* Bytes a second that are read from each CPU while shedding. A new process has about 1 KiB. */
#define SHEDDING_BYTE_RATE (64 * KIB)

static struct event *map_add(struct timeline *timeline, uint64_t time, struct cursor *body)
{
	struct map_entry map = { .start = cursor_u64(body) };
	uint32_t major, minor;
	struct event *event;

	map.end = map.start + cursor_u64(body);
	map.offset = cursor_u64(body);
	major = cursor_u32(body);
	minor = cursor_u32(body);
	map.device = makedev(major, minor);
	map.inode = cursor_u64(body);
	cursor_bytes(body, 16); /* the inode's generation, protection and flags */
	map.path = cursor_string(body);
	event = timeline_add(timeline, EVENT_MAP, time, map.path, strlen(map.path));
	event->map = map;
	event->map.path = (const char *)event->payload;
	return event;
}

static void kernel_code_add(struct timeline *timeline, uint64_t time, struct cursor body)
{
	struct kernel_code_change code = { .start = cursor_u64(&body) };
	const char *name;

	code.end = code.start + cursor_u32(&body);
	code.is_bpf = cursor_uint(&body, 2) == PERF_RECORD_KSYMBOL_TYPE_BPF;
	code.is_gone = cursor_uint(&body, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	name = cursor_string(&body);
	timeline_add(timeline, EVENT_KERNEL_CODE, time, name, strlen(name))->code = code;
}

/* A task outside this PID namespace has the pid 0. */
static void record_add(const struct perf_event_header *header, uint64_t time, struct cursor body,
		       struct timeline *timeline)
{
	/* The second is the parent's pid in a task record, and else the thread's id. */
	uint32_t pid = cursor_u32(&body), second = cursor_u32(&body);
	struct event *event = NULL;

	if (!pid)
		return;
	if (header->type == PERF_RECORD_MMAP2) {
		event = map_add(timeline, time, &body);
	} else if (header->type == PERF_RECORD_COMM && pid == second) {
		event = timeline_add(timeline,
				     header->misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC :
										 EVENT_RENAME,
				     time, NULL, 0);
		memccpy(event->comm.text, cursor_string(&body), 0, COMM_SIZE - 1);
	} else if ((header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT) &&
		   cursor_u32(&body) == pid) {
		event = timeline_add(timeline,
				     header->type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT,
				     time, NULL, 0);
		event->parent = second;
	}
	if (event)
		event->pid = pid;
}

static void wrapped_copy(void *to, const uint8_t *data, size_t data_size, uint64_t position,
			 size_t size)
{
	size_t start = position % data_size, first = MIN(size, data_size - start);

	memcpy(to, data + start, first);
	memcpy((uint8_t *)to + first, data, size - first);
}

/* Records are lost from @since until the buffer has room again, from @tail on. Returns that time.
 */
static uint64_t gap_add(struct perf_event_mmap_page *page, uint64_t tail, uint64_t since,
			struct timeline *timeline)
{
	uint64_t end;

	__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
	end = clock_now();
	timeline_add(timeline, EVENT_GAP, since, &end, sizeof(end));
	timeline_add(timeline, EVENT_GAP, end, NULL, 0);
	return end;
}

static bool rate_limit_admits(struct record_buffer *buffer, uint64_t size)
{
	uint64_t now = clock_now(),
		 paid_at = MAX(buffer->paid_at, now) + size * SECOND / SHEDDING_BYTE_RATE;

	if (paid_at > now + SECOND)
		return false;
	buffer->paid_at = paid_at;
	return true;
}

static void buffer_drain(struct records *records, struct record_buffer *buffer,
			 struct timeline *timeline)
{
	struct perf_event_mmap_page *page = buffer->memory;
	uint64_t head, tail, nearly_full, intact_until = buffer->last_time;

	if (buffer->fd < 0)
		return;
	/* Past this position, a small record may have found room after a larger one was lost. */
	nearly_full = page->data_tail + page->data_size - MAX_RECORD_SIZE;
	head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	if (records->is_shedding && !rate_limit_admits(buffer, head - page->data_tail)) {
		records->shed_at = buffer->last_time = gap_add(page, head, intact_until, timeline);
		return;
	}
	for (tail = page->data_tail; tail < head;) {
		const uint8_t *data = (const uint8_t *)page + page->data_offset;
		uint64_t body[MAX_RECORD_SIZE / 8];
		struct perf_event_header header;
		size_t size;

		wrapped_copy(&header, data, page->data_size, tail, sizeof(header));
		size = header.size - sizeof(header);
		if (size >= sizeof(uint64_t) && size <= sizeof(body) &&
		    header.type != PERF_RECORD_SAMPLE) {
			wrapped_copy(body, data, page->data_size, tail + sizeof(header), size);
			buffer->last_time = body[size / 8 - 1] + records->clock_offset;
			if (tail <= nearly_full)
				intact_until = buffer->last_time;
			if (header.type == PERF_RECORD_KSYMBOL)
				kernel_code_add(timeline, buffer->last_time,
						cursor_over(body, size));
			else
				record_add(&header, buffer->last_time, cursor_over(body, size),
					   timeline);
		}
		records->count++;
		tail += MAX(header.size, sizeof(header));
	}

	/*
	 * The kernel reports a loss only with the next record that fits, too late for the samples
	 * in between. A buffer that has been nearly full is taken for a loss at once.
	 */
	head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	if (head > nearly_full)
		gap_add(page, tail, intact_until, timeline);
	else
		__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
}

static size_t mapped_size(const struct records *records)
{
	return getpagesize() + records->buffer_size;
}

static int buffer_open(const struct records *records, struct record_buffer *buffer)
{
	struct perf_request request = { .role = PERF_RECORDS,
					.cpu = (int32_t)(buffer - records->cpus.items),
					.buffer_size = records->buffer_size };
	_cleanup_(closep) int fd = timer_keeper_open(records->keeper, &request);
	int err = fd < 0 ? fd : io_watch_edges(records->epoll, fd);
	void *memory;

	if (err)
		return err;
	memory = mmap(NULL, mapped_size(records), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	*buffer = (struct record_buffer){ .fd = take_fd(&fd),
					  .memory = memory,
					  .last_time = clock_now() };
	return 0;
}

static void buffer_close(const struct records *records, struct record_buffer *buffer)
{
	if (buffer->fd >= 0)
		munmap(buffer->memory, mapped_size(records));
	closep(&buffer->fd);
}

int records_open(struct records *records, size_t cpus)
{
	while (records->cpus.count < cpus) {
		int err;

		vector_push(&records->cpus,
			    (struct record_buffer){ .fd = -1, .last_time = clock_now() });
		err = buffer_open(records, vector_last(&records->cpus));
		if (err && err != -ENODEV)
			return err;
	}
	return 0;
}

void records_close(struct records *records)
{
	vector_foreach(buffer, &records->cpus)
		buffer_close(records, buffer);
	vector_free(&records->cpus);
}

void records_drain(struct records *records, struct timeline *timeline)
{
	vector_foreach(buffer, &records->cpus)
		buffer_drain(records, buffer, timeline);
}

void records_shed(struct records *records, bool sheds)
{
	struct epoll_event event = { .events = sheds ? EPOLLET : EPOLLET | EPOLLIN };

	if (sheds == records->is_shedding)
		return;
	records->is_shedding = sheds;
	vector_foreach(buffer, &records->cpus)
		epoll_ctl(records->epoll, EPOLL_CTL_MOD, buffer->fd, &event);
}

void records_check(struct records *records, size_t cpu, uint64_t time, struct timeline *timeline)
{
	struct record_buffer *buffer = &records->cpus.items[cpu];

	if (buffer->fd < 0 || perf_event_is_alive(buffer->fd))
		return;
	buffer_drain(records, buffer, timeline);
	buffer_close(records, buffer);
	buffer->last_time = time;
}

void records_check_all(struct records *records, struct timeline *timeline)
{
	for (size_t cpu = 0; cpu < records->cpus.count; cpu++)
		records_check(records, cpu, records->cpus.items[cpu].last_time, timeline);
}

void records_periodic(struct records *records, struct timeline *timeline)
{
	records->error = 0;
	vector_foreach(buffer, &records->cpus) {
		uint64_t lost_since = buffer->last_time;
		int err;

		if (buffer->fd >= 0)
			continue;
		err = buffer_open(records, buffer);
		if (!err)
			timeline_add(timeline, EVENT_GAP, lost_since, NULL, 0);
		else if (err == -ENODEV)
			buffer->last_time = clock_now();
		else
			records->error = err;
	}
}

size_t records_memory(const struct records *records)
{
	size_t sum = 0;

	vector_foreach(buffer, &records->cpus)
		sum += buffer->fd >= 0 ? mapped_size(records) : 0;
	return sum;
}
