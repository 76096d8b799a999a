/* Writes tables of the hottest processes and functions. */
#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats.h"

#define MAX_SHOWN_NAME 90

/* Processes of one name are one row, so that a thousand short commands show as what they cost. */
struct process_table {
	struct interner names;
	struct interner members;
	struct u64_vector weights, counts, pids;
};

/* A function in a file. */
struct function_table {
	struct interner keys;
	struct u64_vector self, total, last_sample;
	struct profile_frames frames;
};

static double share(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)MAX(whole, 1);
}

static void process_count(struct process_table *table, const struct profile *profile,
			  const struct profile_sample *sample, uint64_t weight)
{
	const struct profile_label *pid = profile_label(profile, sample, "pid");
	uint32_t row =
		interner_add_string(&table->names, profile_label_text(profile, sample, "comm"));
	uint64_t member[] = { row, pid ? pid->number : 0 };
	uint32_t known = interner_count(&table->members);

	*u64_vector_at(&table->weights, row) += weight;
	*u64_vector_at(&table->counts, row) +=
		interner_add(&table->members, member, sizeof(member)) == known;
	*u64_vector_at(&table->pids, row) = member[1];
}

static void functions_count(struct function_table *table, const struct profile *profile,
			    uint32_t number, uint64_t weight)
{
	struct profile_sample sample = profile_sample(profile, number);

	profile_sample_frames(profile, &sample, &table->frames);
	for (size_t i = 0; i < table->frames.count; i++) {
		const struct profile_frame *frame = &table->frames.items[i];
		uint32_t key[] = { frame->name, frame->mapping ? frame->mapping->path : 0 };
		uint32_t row = interner_add(&table->keys, key, sizeof(key));
		uint64_t *last = u64_vector_at(&table->last_sample, row);

		*u64_vector_at(&table->self, row) += i ? 0 : weight;
		/* A recursive function counts once in a sample. */
		*u64_vector_at(&table->total, row) += *last == number + 1 ? 0 : weight;
		*last = number + 1;
	}
}

static void processes_write(struct process_table *table, uint64_t sum, size_t limit, FILE *out)
{
	_cleanup_(vector_freep) struct u32_vector order = {};

	u64_vector_rank(&table->weights, &order);
	fprintf(out, "%7s %9s  %s\n", "SHARE", "SECONDS", "PROCESS");
	for (size_t i = 0; i < MIN(order.count, limit); i++) {
		uint32_t row = order.items[i];
		uint64_t weight = *u64_vector_at(&table->weights, row);

		fprintf(out, "%6.1f%% %9.2f  %s", share(weight, sum), (double)weight / 1e9,
			(const char *)interner_get(&table->names, row));
		if (*u64_vector_at(&table->counts, row) > 1)
			fprintf(out, " (%lu processes)", *u64_vector_at(&table->counts, row));
		else if (*u64_vector_at(&table->pids, row))
			fprintf(out, " (pid %lu)", *u64_vector_at(&table->pids, row));
		fputc('\n', out);
	}
}

static void functions_write(struct function_table *table, const struct profile *profile,
			    uint64_t sum, size_t limit, FILE *out)
{
	_cleanup_(vector_freep) struct u32_vector order = {};
	_cleanup_(vector_freep) struct buffer shown = {};

	u64_vector_rank(&table->self, &order);
	fprintf(out, "%7s %9s  %s\n", "SELF", "TOTAL", "FUNCTION");
	for (size_t i = 0; i < MIN(order.count, limit) && interner_count(&table->keys); i++) {
		const uint32_t *key = interner_get(&table->keys, order.items[i]);
		const char *name = profile_string(profile, key[0]);
		const char *file = text_base_name(profile_string(profile, key[1]));
		uint64_t self = *u64_vector_at(&table->self, order.items[i]);

		if (!self && limit != SIZE_MAX)
			break;
		shown.count = 0;
		text_append_inert(&shown, name, limit == SIZE_MAX ? limit : MAX_SHOWN_NAME);
		fprintf(out, "%6.1f%% %8.1f%%  %s%s", share(self, sum),
			share(*u64_vector_at(&table->total, order.items[i]), sum),
			buffer_string(&shown), shown.count < strlen(name) ? "..." : "");
		if (*file && !text_after(name, file))
			fprintf(out, *file == '[' ? "  %s" : "  (%s)", file);
		fputc('\n', out);
	}
}

void top_write_head(const struct profile *profile, FILE *out, size_t process_limit,
		    size_t function_limit)
{
	struct function_table functions = {};
	struct process_table processes = {};
	uint64_t sum = 0;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t weight = sample.values[profile->default_type];

		sum += weight;
		process_count(&processes, profile, &sample, weight);
		functions_count(&functions, profile, i, weight);
	}
	processes_write(&processes, sum, process_limit, out);
	fputc('\n', out);
	functions_write(&functions, profile, sum, function_limit, out);

	interner_deinit(&processes.names);
	interner_deinit(&processes.members);
	vector_free(&processes.weights);
	vector_free(&processes.counts);
	vector_free(&processes.pids);
	interner_deinit(&functions.keys);
	vector_free(&functions.self);
	vector_free(&functions.total);
	vector_free(&functions.last_sample);
	vector_free(&functions.frames);
}

void top_write(const struct profile *profile, FILE *out)
{
	top_write_head(profile, out, SIZE_MAX, SIZE_MAX);
}
