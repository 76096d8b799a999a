#include "proto/profile/shortfall.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

bool shortfall_is_comment(const char *comment)
{
	return text_after(comment, UNNAMED_COMMENT) || text_after(comment, WITHOUT_DWARF_COMMENT) ||
	       text_after(comment, THINNED_COMMENT);
}

static bool count_add(uint64_t *sum, const char *comment, const char *prefix)
{
	const char *digits = text_after(comment, prefix);
	uint64_t count;

	if (!digits || !text_to_u64(digits, &count))
		return false;
	*sum = MIN(*sum + MIN(count, PROFILE_MAX_SUM), PROFILE_MAX_SUM);
	return count > 0;
}

bool shortfall_add(struct shortfall *sum, const struct profile *profile)
{
	bool has_any = false;

	vector_foreach(comment, &profile->comments) {
		const char *text = profile_string(profile, *comment);

		has_any |= count_add(&sum->unnamed, text, UNNAMED_COMMENT);
		has_any |= count_add(&sum->without_dwarf, text, WITHOUT_DWARF_COMMENT);
		count_add(&sum->thinned, text, THINNED_COMMENT);
	}
	return has_any;
}

static void count_note(struct profile *profile, const char *prefix, uint64_t count)
{
	_cleanup_(freep) char *text = xasprintf("%s%lu", prefix, count);

	if (count)
		vector_push(&profile->comments, profile_add_string(profile, text));
}

void shortfall_note(struct shortfall shortfall, struct profile *profile)
{
	count_note(profile, WITHOUT_DWARF_COMMENT, shortfall.without_dwarf);
	count_note(profile, UNNAMED_COMMENT, shortfall.unnamed);
	count_note(profile, THINNED_COMMENT, shortfall.thinned);
}

const char *shortfall_describe(struct shortfall shortfall)
{
	if (!shortfall.without_dwarf)
		return "some frames lack their names";
	if (!shortfall.unnamed)
		return "some frames lack their lines and inlined calls";
	return "some frames lack their names, and some their lines and inlined calls";
}
