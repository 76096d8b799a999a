#include "symbolize/elf/remapped.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/macros.h"

#define BLOCK_SIZE 4096
#define CHUNK_SIZE (64 * KIB)

/* Segments may share a page of the file, so a mapping can be of several. */
#define MAX_COMPARISONS 4

/* Returns the number of bytes that are the file's, or -ENOEXEC if any differs. */
static int block_compare(const struct elf_file *file, const uint8_t *block, uint64_t offset)
{
	int first = 0, end = BLOCK_SIZE;
	struct cursor expected;

	while (first < end && !block[first])
		first++;
	while (first < end && !block[end - 1])
		end--;
	if (first == end)
		return 0;
	expected = elf_range(file, offset + first, end - first);
	return cursor_left(&expected) == (size_t)(end - first) &&
			       memcmp(expected.position, block + first, end - first) == 0 ?
		       end - first :
		       -ENOEXEC;
}

static int range_compare(const struct elf_file *file, const struct remapped_range *range,
			 uint64_t offset)
{
	_cleanup_(freep) uint8_t *chunk = xcalloc(1, CHUNK_SIZE);
	uint64_t size = range->end - range->start;
	bool has_code = false;

	for (uint64_t done = 0; done < size; done += BLOCK_SIZE) {
		int same;

		if (done % CHUNK_SIZE == 0 &&
		    !io_read_or_zero(range->memory, chunk, MIN(size - done, CHUNK_SIZE),
				     range->start + done))
			return -EIO;
		same = block_compare(file, chunk + done % CHUNK_SIZE, offset + done);
		if (same < 0)
			return same;
		has_code |= same > 0;
	}
	return has_code ? 0 : -ENOEXEC;
}

static bool segment_maps(const GElf_Phdr *segment, uint64_t offset)
{
	uint64_t slack = segment->p_offset % getpagesize();

	return segment->p_type == PT_LOAD &&
	       offset - (segment->p_offset - slack) < segment->p_filesz + slack;
}

/* The code that lies in the range if the file is loaded at @base, or NULL. */
static const GElf_Phdr *code_in_range(const struct elf_file *file,
				      const struct remapped_range *range, uint64_t base)
{
	vector_foreach(code, &file->code)
		if (base + code->p_vaddr < range->end &&
		    base + code->p_vaddr + code->p_filesz > range->start)
			return code;
	return NULL;
}

int remapped_offset(const struct elf_file *file, const struct remapped_range *range, uint64_t *ret)
{
	int err = -ENOEXEC, left = MAX_COMPARISONS;

	if (range->end - range->start > MAX_REMAPPED_SIZE)
		return err;
	vector_foreach(segment, &file->segments) {
		uint64_t base = range->neighbour_start - range->neighbour_offset +
				segment->p_offset - segment->p_vaddr;
		const GElf_Phdr *code = segment_maps(segment, range->neighbour_offset) ?
						code_in_range(file, range, base) :
						NULL;
		uint64_t offset;

		if (!code)
			continue;
		offset = range->start - base - code->p_vaddr + code->p_offset;
		err = range_compare(file, range, offset);
		if (!err)
			*ret = offset;
		if (err != -ENOEXEC || !--left)
			break;
	}
	return err;
}
