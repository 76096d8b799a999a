#include "daemon/views/page_labels.h"

#include "base/text.h"
#include "daemon/views/json_text.h"
#include "proto/profile/kinds.h"
#include "proto/profile/labels.h"

/* A label such as trace_id would keep a page from adding up any samples. */
#define MAX_VALUES 500
#define MAX_KEYS 32

/* The page has a thread's own labels anyway, and the others here are only for bookkeeping. */
static bool is_left_out(const char *key)
{
	static const char *const keys[] = { SERVICE_KEY, "comm", "thread_name", "pid", "tid" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (text_equal(key, keys[i]))
			return true;
	return text_equal(key, RESIDENT_KEY) || text_after(key, "pprof::");
}

static void key_add(struct page_labels *labels, const char *key)
{
	vector_foreach(known, &labels->keys)
		if (text_equal(*known, key))
			return;
	vector_push(&labels->keys, key);
}

void page_labels_init(struct page_labels *labels, const struct profile *profile,
		      const struct string_vector *wanted)
{
	_cleanup_(vector_freep) struct u64_vector seen = {}, counts = {};
	_cleanup_(interner_deinit) struct interner values = {};

	*labels = (struct page_labels){ .profile = profile };
	for (size_t i = 0; wanted && i < wanted->count; i++)
		key_add(labels, wanted->items[i]);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if ((*u64_vector_at(&seen, sample.label_set))++)
			continue;
		for (size_t j = 0; j < sample.label_count; j++) {
			const struct profile_label *label = &sample.labels[j];
			uint64_t *count = u64_vector_at(&counts, label->key);
			uint32_t known = interner_count(&values);

			if (*count <= MAX_VALUES)
				*count += interner_add(&values, label, sizeof(*label)) == known;
		}
	}
	for (uint32_t key = 0; key < counts.count && labels->keys.count < MAX_KEYS; key++)
		if (counts.items[key] && counts.items[key] <= MAX_VALUES &&
		    !is_left_out(profile_string(profile, key)))
			key_add(labels, profile_string(profile, key));
}

void page_labels_deinit(struct page_labels *labels)
{
	vector_free(&labels->keys);
	interner_deinit(&labels->sets);
}

uint32_t page_labels_add(struct page_labels *labels, const struct profile_sample *sample)
{
	_cleanup_(vector_freep) struct buffer set = {};

	vector_foreach(key, &labels->keys) {
		profile_label_format(labels->profile, sample, *key, &set);
		vector_push(&set, 0);
	}
	return interner_add(&labels->sets, buffer_string(&set), set.count);
}

void page_labels_write(const struct page_labels *labels, FILE *out)
{
	fputs(",\n\"labels\":[", out);
	for (size_t i = 0; i < labels->keys.count; i++) {
		json_put_comma(i, out);
		json_put_string(labels->keys.items[i], out);
	}
	fputs("],\"labelSets\":[", out);
	for (uint32_t i = 0; i < interner_count(&labels->sets); i++) {
		const char *value = interner_get(&labels->sets, i);

		fputs(i ? ",\n[" : "[", out);
		for (size_t j = 0; j < labels->keys.count; j++, value += strlen(value) + 1) {
			json_put_comma(j, out);
			json_put_string(value, out);
		}
		fputc(']', out);
	}
	fputc(']', out);
}
