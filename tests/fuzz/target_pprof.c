/* Whatever is read must survive being written and read again, and being split and encoded. */
#include "proto/formats/pprof.h"
#include "proto/formats/read.h"
#include "proto/push/protocols.h"
#include "proto/push/series.h"
#include "tests/fuzz/target.h"

static void part_encode(const struct series_part *part, void *context)
{
	*(uint64_t *)context += ranges_overlap(&part->places, (struct range){ 0, UINT32_MAX });
	for (const struct protocol *protocol = protocols; protocol->name; protocol++) {
		_cleanup_(message_deinit) struct message message = {};

		message_make(protocol, part->labels, part->profile, false, &message);
		REQUIRE(message.body.count);
	}
}

static size_t small_size(const struct label_vector *labels, void *context)
{
	(void)labels, (void)context;
	return 2 * KIB;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL, *again = NULL;
	_cleanup_(vector_freep) struct buffer written = {};
	uint64_t sent = 0;

	if (pprof_read(&(struct buffer){ (uint8_t *)data, size, size }, MIB, &profile))
		return 0;
	written = pprof_encode(profile);
	REQUIRE(pprof_read(&written, 16 * MIB, &again) == 0);
	REQUIRE(profile_sample_count(again) == profile_sample_count(profile));
	series_split(profile, &(struct series_plan){ .part_size = small_size }, part_encode, &sent);
	REQUIRE(sent == profile_sample_count(profile));
	return 0;
}
