#include <linux/perf_event.h>

#include "daemon/kernel/records.h"
#include "tests/support/unit.h"

#define DATA_SIZE (64 * KIB)

struct fake_buffer {
	struct perf_event_mmap_page page;
	uint8_t data[DATA_SIZE];
};

/* Writes a record of no process, if it fits. */
static void record_offer(struct fake_buffer *buffer, uint16_t size, uint64_t time)
{
	struct perf_event_header header = { .type = PERF_RECORD_MMAP2, .size = size };
	uint8_t *at = buffer->data + buffer->page.data_head;

	if (buffer->page.data_head + size >= DATA_SIZE)
		return;
	memcpy(at, &header, sizeof(header));
	memcpy(at + size - sizeof(time), &time, sizeof(time));
	buffer->page.data_head += size;
}

/* When the first gap begins, or 0. */
static uint64_t gap_start(struct fake_buffer *buffer)
{
	struct records records = { .buffer_size = DATA_SIZE };
	struct timeline timeline = {};
	uint64_t start = 0;

	buffer->page.data_offset = offsetof(struct fake_buffer, data);
	buffer->page.data_size = DATA_SIZE;
	vector_push(&records.cpus, (struct record_buffer){ .memory = buffer });
	records_drain(&records, &timeline);
	for (struct event *event; (event = timeline_next(&timeline, UINT64_MAX));)
		if (event->type == EVENT_GAP && !start)
			start = event->time;
	timeline_deinit(&timeline);
	vector_free(&records.cpus);
	return start;
}

TEST(a_buffer_with_room_for_any_record_has_no_gap)
{
	_cleanup_(freep) struct fake_buffer *buffer = NEW(struct fake_buffer);

	for (uint64_t time = 1; time <= 59; time++)
		record_offer(buffer, KIB, time);
	assert_int_equal(gap_start(buffer), 0);
}

TEST(a_small_record_that_still_fits_does_not_hide_the_loss_before_it)
{
	_cleanup_(freep) struct fake_buffer *buffer = NEW(struct fake_buffer);

	/* The first 63 fit. */
	for (uint64_t time = 1; time <= 100; time++)
		record_offer(buffer, KIB, time);
	record_offer(buffer, 40, 200);
	assert_in_range(gap_start(buffer), 59, 63);
}

RUN_TESTS(T(a_buffer_with_room_for_any_record_has_no_gap),
	  T(a_small_record_that_still_fits_does_not_hide_the_loss_before_it))
