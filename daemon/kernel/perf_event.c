#include "daemon/kernel/perf_event.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "daemon/kernel/timer_keeper.h"

/* An mmap record with the longest path. */
#define MAX_RECORD_SIZE (PATH_MAX + 128)

#define IPI_SIZE (2UL * getpagesize())

int perf_timer_create(const struct timer_request *request)
{
	struct perf_event_attr ipi = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(ipi),
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.wakeup_events = 1,
	};
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = request->period,
		.sample_type = PERF_SAMPLE_TIME,
		.disabled = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.ksymbol = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = request->buffer_size / 4,
	};
	long fd = syscall(SYS_perf_event_open, request->period ? &attributes : &ipi, -1,
			  (int)request->cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

static int event_get(const struct perf_settings *settings, struct timer_request request)
{
	return settings->keeper < 0 ? perf_timer_create(&request) :
				      timer_keeper_ask(settings->keeper, &request);
}

/* A buffer that is mapped read-only is overwritten, so it never fills. */
static int ipi_open(struct perf_event *event, int cpu, const struct perf_settings *settings)
{
	_cleanup_(closep) int fd = event_get(settings, (struct timer_request){ .cpu = cpu });
	void *memory;

	if (fd < 0)
		return fd;
	if (bpf_map_update_elem(settings->ipis, &cpu, &fd, BPF_ANY))
		return -errno;
	memory = mmap(NULL, IPI_SIZE, PROT_READ, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	event->ipi = take_fd(&fd);
	event->ipi_memory = memory;
	return 0;
}

int perf_event_open(struct perf_event *event, int cpu, const struct perf_settings *settings)
{
	_cleanup_(closep) int fd = event_get(
		settings, (struct timer_request){ cpu, settings->period, settings->buffer_size });
	size_t size = getpagesize() + settings->buffer_size;
	void *memory;
	int err;

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, settings->program))
		return -errno;
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	*event = (struct perf_event){ take_fd(&fd), memory, size, clock_now(), -1, NULL };
	err = settings->ipis < 0 ? 0 : ipi_open(event, cpu, settings);
	if (err)
		perf_event_close(event);
	return err;
}

void perf_event_close(struct perf_event *event)
{
	if (event->fd < 0)
		return;
	if (event->ipi >= 0)
		munmap(event->ipi_memory, IPI_SIZE);
	munmap(event->memory, event->size);
	closep(&event->ipi);
	closep(&event->fd);
}

void perf_event_enable(struct perf_event *event)
{
	if (event->fd >= 0)
		ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void perf_event_set_period(struct perf_event *event, uint64_t period)
{
	if (event->fd >= 0)
		ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period);
}

bool perf_event_is_alive(const struct perf_event *event)
{
	uint64_t before, after;

	return event->fd >= 0 && read(event->fd, &before, sizeof(before)) == sizeof(before) &&
	       read(event->fd, &after, sizeof(after)) == sizeof(after) && after != before;
}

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

void perf_event_drain(struct perf_event *event, const struct perf_settings *settings,
		      struct timeline *timeline)
{
	struct perf_event_mmap_page *page = event->memory;
	uint64_t head, tail;

	if (event->fd < 0)
		return;
	head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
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
			event->last_time = body[size / 8 - 1] + settings->clock_offset;
			if (header.type == PERF_RECORD_KSYMBOL)
				kernel_code_add(timeline, event->last_time,
						cursor_over(body, size));
			else
				record_add(&header, event->last_time, cursor_over(body, size),
					   timeline);
		}
		tail += MAX(header.size, sizeof(header));
	}

	/*
	 * The kernel reports a loss only with the next record that fits, too late for the samples
	 * in between. A buffer that has been all but full tells it in time.
	 */
	head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	if (head - page->data_tail > page->data_size - MAX_RECORD_SIZE) {
		uint64_t end;

		/* Records are lost until the buffer has room again. */
		__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
		end = clock_now();
		timeline_add(timeline, EVENT_GAP, event->last_time, &end, sizeof(end));
		timeline_add(timeline, EVENT_GAP, end, NULL, 0);
	}
	__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
}
