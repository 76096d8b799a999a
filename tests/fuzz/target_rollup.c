/* A rollup's name, a NUL, and its content. Rolled up again, it must have the same sums and times.
 */
#include "base/text.h"
#include "daemon/store/rollup.h"
#include "tests/fuzz/target.h"

static bool add(struct merge *merge, const struct rollup_file *rollup, const struct buffer *bytes,
		size_t limit)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	size_t short_windows;

	merge->settings = rollup_settings(rollup->kind, limit);
	return !rollup_decode(rollup, bytes, limit, &profile, &short_windows) &&
	       !merge_add(merge, profile, false);
}

static int64_t total(const struct profile *profile)
{
	uint64_t sum = 0;

	vector_foreach(value, &profile->values)
		sum += *value;
	return (int64_t)sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = memchr(data, 0, size);
	_cleanup_(merge_deinit) struct merge first = {}, second = {};
	_cleanup_(vector_freep) struct buffer content = {}, written = {};
	struct rollup_file rollup;
	uint64_t duration, last;
	int64_t sum;

	if (!end || !rollup_name_parse((const char *)data, &rollup))
		return 0;
	REQUIRE(text_equal(rollup_file_name(&rollup).text, (const char *)data));
	buffer_append(&content, end + 1, data + size - end - 1);
	if (!add(&first, &rollup, &content, MIB))
		return 0;
	sum = total(first.profile);
	duration = first.profile->duration;
	last = first.profile->end;
	written = rollup_encode(&rollup, &first);
	REQUIRE(add(&second, &rollup, &written, 64 * MIB));
	REQUIRE(total(second.profile) == sum);
	REQUIRE(second.profile->duration == duration && second.profile->end == last);
	return 0;
}
