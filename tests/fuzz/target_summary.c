/* The head of a window's file, with its CPU time by service. */
#include "proto/formats/gzip.h"
#include "proto/profile/summary.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(vector_freep) struct buffer service = {};
	struct cursor note = gzip_find_note(data, size, NOTE_SERVICES);
	size_t used = 0;

	for (uint64_t value; summary_next(&note, &value, &service);)
		used += service.count + strlen("1 \n");
	REQUIRE(used <= size);
	return 0;
}
