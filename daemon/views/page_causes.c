#include "daemon/views/page_causes.h"

#include "base/alloc.h"
#include "daemon/views/cause_text.h"
#include "daemon/views/json_text.h"

static void cause_write(const struct cause *cause, FILE *out)
{
	_cleanup_(cause_text_deinit) struct cause_text text = cause_text_make(cause);

	fprintf(out, "{\"now\":%lu,\"base\":%lu,\"name\":", cause->sides[SIDE_NOW],
		cause->sides[SIDE_BASE]);
	json_put_string(cause->deepest.function.name ?: "", out);
	fputs(",\"file\":", out);
	json_put_string(cause->deepest.function.file ?: "", out);
	fputs(",\"clauses\":[", out);
	for (size_t i = 0; i < text.count; i++) {
		json_put_comma(i, out);
		json_put_string(text.clauses[i], out);
	}
	fputs("]}", out);
}

void page_causes_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(vector_freep) VECTOR(int64_t) values = {};
	struct profile scaled = *profile; /* it borrows all but the values */
	double base_scale = view->base_scale;
	uint64_t sums[SIDE_COUNT];
	struct causes causes;

	if (view->normalizes) {
		vector_foreach(value, &profile->values)
			vector_push(&values, *value);
		scaled.values.items = values.items;
		base_scale = merge_normalize(&(struct merge){ .profile = &scaled });
	}
	sides_sum(&scaled, sums);
	if (!view->base_title && !sums[SIDE_BASE]) {
		fputs("null", out);
		return;
	}
	causes_find(&scaled, noise_find(&scaled, base_scale), &causes);
	fprintf(out, "{\"type\":%zu,\"whole\":%lu,\"items\":[", profile->default_type,
		sums[SIDE_BASE]);
	for (size_t i = 0; i < causes.count; i++) {
		json_put_comma(i, out);
		cause_write(&causes.items[i], out);
	}
	fputs("]}", out);
}
