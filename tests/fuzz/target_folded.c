/* Whatever is read must be written so that it is read again with the same totals. */
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/ranking.h"
#include "proto/formats/read.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL, *again = NULL;
	_cleanup_(ranking_deinit) struct ranking before = {}, after = {};
	_cleanup_(freep) char *text = NULL;
	size_t line, length = 0;
	FILE *out;

	if (folded_read(&(struct buffer){ (uint8_t *)data, size, size }, MIB, &profile, &line))
		return 0;
	out = xopen_memstream(&text, &length);
	folded_write(profile, &(struct view){}, out);
	fclose(out);
	REQUIRE(!folded_read(&(struct buffer){ (uint8_t *)text, length, length }, 16 * MIB, &again,
			     &line));
	/* The format has no escapes for a byte order mark, or for names that all end in a number.
	 */
	if (text_after(text, "\ufeff") ||
	    (profile_is_difference(again) && !profile_is_difference(profile)))
		return 0;
	ranking_make(&before, profile, &(struct view){});
	ranking_make(&after, again, &(struct view){});
	REQUIRE(memcmp(before.sums, after.sums, sizeof(before.sums)) == 0);
	return 0;
}
