#include "daemon/kernel/sample.h"

#include <stddef.h>

#include "base/alloc.h"

void sample_destroy(struct sample *sample)
{
	if (!sample)
		return;
	vector_free(&sample->frames);
	vector_free(&sample->interpreted);
	vector_free(&sample->stack_pointers);
	stack_copy_deinit(&sample->copy);
	vector_free(&sample->labels);
	vector_free(&sample->start);
	free(sample->oom);
	free(sample);
}

size_t sample_memory(const struct sample *sample)
{
	return sizeof(*sample) + sample->frames.capacity * sizeof(uint64_t) +
	       stack_copy_memory(&sample->copy) + sample->labels.capacity + sample->start.capacity +
	       sample->interpreted.capacity * sizeof(struct interpreted_frame) +
	       sample->stack_pointers.capacity * sizeof(uint32_t);
}

static void registers_add(struct sample *sample, const struct registers_record *record)
{
	sample->state = record->state;
	sample->place = record->place;
}

static void chunk_add(struct sample *sample, const struct chunk_record *record, size_t size)
{
	stack_copy_add(&sample->copy, record->address, record->bytes,
		       size - offsetof(struct chunk_record, bytes));
}

static void interpreted_add(struct sample *sample, const struct interpreted_record *record,
			    size_t size)
{
	size_t count =
		(size - offsetof(struct interpreted_record, frames)) / sizeof(*record->frames);

	vector_reserve(&sample->interpreted, sample->interpreted.count + count);
	for (size_t i = 0; i < count; i++)
		vector_push(&sample->interpreted, record->frames[i]);
	sample->interpreted_end = record->end;
	sample->interpreted_end.depth = MIN(record->end.depth, sample->interpreted.count);
}

static void stack_pointers_add(struct sample *sample, const struct stack_pointers_record *record,
			       size_t size)
{
	size_t count = (size - offsetof(struct stack_pointers_record, halves)) / sizeof(uint32_t);

	vector_reserve(&sample->stack_pointers, count);
	memcpy(sample->stack_pointers.items, record->halves, count * sizeof(uint32_t));
	sample->stack_pointers.count = count;
}

static void labels_add(struct sample *sample, const struct labels_record *record, size_t size)
{
	sample->labels.count = 0;
	buffer_append(&sample->labels, &record->found,
		      size - offsetof(struct labels_record, found));
}

void sample_add_part(struct sample *sample, const struct record_header *header, size_t size,
		     struct piece_taker taker)
{
	const void *record = header;

	if (header->type == RECORD_REGISTERS)
		registers_add(sample, record);
	else if (header->type == RECORD_CHUNK)
		chunk_add(sample, record, size);
	else if (header->type == RECORD_INTERPRETED)
		interpreted_add(sample, record, size);
	else if (header->type == RECORD_STACK_POINTERS)
		stack_pointers_add(sample, record, size);
	else if (header->type == RECORD_PIECE)
		taker.take(taker.context, taker.first_slot + header->slot,
			   &((const struct piece_record *)record)->piece);
	else if (header->type == RECORD_LABELS)
		labels_add(sample, record, size);
	else if (header->type == RECORD_START)
		buffer_append(&sample->start, header + 1, size - sizeof(*header));
}

void sample_complete(struct sample *sample, const struct sample_record *record, size_t size,
		     int64_t clock_offset)
{
	sample->record = *record;
	sample->record.header.time += clock_offset;
	sample->record.comm.text[COMM_SIZE - 1] = 0;
	sample->record.thread_name.text[COMM_SIZE - 1] = 0;
	size -= sizeof(*record);
	sample->frames.items = xmemdup(record + 1, size);
	sample->frames.count = sample->frames.capacity = size / sizeof(uint64_t);
}

void sample_take_over(struct sample *to, const struct sample *from)
{
	for (size_t i = from->record.kernel_depth; i < from->frames.count; i++)
		vector_push(&to->frames, from->frames.items[i]);
	vector_foreach(frame, &from->interpreted)
		vector_push(&to->interpreted, *frame);
	vector_foreach(half, &from->stack_pointers)
		vector_push(&to->stack_pointers, *half);
	if (from->labels.count)
		buffer_append(&to->labels, from->labels.items, from->labels.count);
	to->interpreted_end = from->interpreted_end;
	to->record.stop = from->record.stop;
}
