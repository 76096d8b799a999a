#include "proto/profile/resident.h"

#include <stdio.h>

#include "proto/profile/kinds.h"
#include "proto/profile/quantity.h"

#define FIRST_TOUCH_NOTE \
	"Each resident page counts for the stack that first touched it, which may not own it"

struct coverage {
	uint64_t in_use;
	uint64_t resident;
	size_t killed;
};

/* Each sample has its process's size, which counts once. */
static struct coverage coverage_measure(const struct profile *profile)
{
	_cleanup_(interner_deinit) struct interner seen = {};
	uint32_t type = profile_find_type(profile, kinds[KIND_HEAP].types[HEAP_IN_USE_BYTES].name);
	struct coverage coverage = {};

	for (uint32_t i = 0; type != PROFILE_NONE && i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t size = profile_label_number(profile, &sample, RESIDENT_KEY);
		int64_t process[] = { profile_label_number(profile, &sample, "pid") ?:
					      profile_label_number(profile, &sample,
								   RESIDENT_PID_KEY),
				      size };
		uint32_t count = interner_count(&seen);

		if (size <= 0 || profile_label(profile, &sample, PROFILE_BASE_KEY))
			continue;
		coverage.in_use =
			MIN(coverage.in_use + MAX(sample.values[type], 0), PROFILE_MAX_SUM);
		if (interner_add(&seen, process, sizeof(process)) < count)
			continue;
		coverage.resident = MIN(coverage.resident + size, PROFILE_MAX_SUM);
		coverage.killed += profile_label(profile, &sample, KILLED_KEY) != NULL;
	}
	return coverage;
}

static struct phrase bytes_format(uint64_t bytes)
{
	return scale_format(scale_choose("bytes", bytes), (int64_t)bytes, false);
}

static struct resident_text memory_describe(const struct profile *profile)
{
	struct resident_text text = { FIRST_TOUCH_NOTE };
	uint64_t killed = 0;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (profile_label(profile, &sample, KILLED_KEY) &&
		    !profile_label(profile, &sample, PROFILE_BASE_KEY))
			killed += MAX(sample.values[0], 0);
	}
	if (killed)
		snprintf(text.text, sizeof(text.text),
			 FIRST_TOUCH_NOTE "; killed processes had %.20s",
			 bytes_format(killed).text);
	return text;
}

struct resident_text resident_describe(const struct profile *profile)
{
	struct coverage coverage = coverage_measure(profile);
	struct resident_text text = {};
	char killed[48] = "";

	if (profile_kind(profile) == KIND_MEMORY)
		return memory_describe(profile);
	if (coverage.killed)
		snprintf(killed, sizeof(killed), ", with %zu killed process%s", coverage.killed,
			 coverage.killed > 1 ? "es" : "");
	if (coverage.resident)
		snprintf(text.text, sizeof(text.text), "%.20s in use of %.20s resident%s",
			 bytes_format(coverage.in_use).text, bytes_format(coverage.resident).text,
			 killed);
	return text;
}

struct resident_text resident_describe_size(const struct profile *profile)
{
	uint64_t resident = coverage_measure(profile).resident;
	struct resident_text text = {};

	if (resident)
		snprintf(text.text, sizeof(text.text), " of %.20s resident",
			 bytes_format(resident).text);
	return text;
}
