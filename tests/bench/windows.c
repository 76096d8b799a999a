/*
 * windows STATE CPUS STACKS HOURS writes the history of a busy host, as the daemon stores it: up to
 * now, and as far back as HOURS and the default --retention-size allow.
 *
 * Each CPU gives 19 samples a second, from the stacks by Zipf's law. Each stack begins as an
 * earlier one does, and goes its own way for up to 12 calls. Half of the programs get a new pid for
 * each sample.
 */
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/store/store.h"
#include "proto/profile/labels.h"

#define FUNCTIONS 20000
#define PROGRAMS 50
#define SERVICES 10
#define MAX_SHARED 50
#define MAX_OWN 12
#define FREQUENCY 19
#define WINDOW (15 * SECOND)

struct stack {
	uint32_t calls[MAX_SHARED + MAX_OWN]; /* from the root */
	uint32_t depth;
	uint32_t program;
	double weight; /* with those of the stacks before it */
};

struct stacks {
	VECTOR_FIELDS(struct stack);
};

static uint32_t below(size_t limit)
{
	return lrand48() % limit;
}

static void stacks_make(struct stacks *stacks, size_t count)
{
	vector_push(stacks, (struct stack){ .depth = 1, .weight = 1 });
	while (stacks->count < count) {
		struct stack stack = stacks->items[below(stacks->count)];

		stack.depth -= below(stack.depth / 3 + 1);
		stack.depth = MIN(stack.depth, MAX_SHARED);
		for (uint32_t own = 1 + below(MAX_OWN); own; own--)
			stack.calls[stack.depth++] = below(FUNCTIONS);
		stack.program = below(PROGRAMS);
		stack.weight = vector_last(stacks)->weight + 1 / (double)(stacks->count + 1);
		vector_push(stacks, stack);
	}
}

static uint32_t location_add(struct profile *profile, uint32_t call)
{
	struct profile_mapping mapping = { .limit = GIB };
	struct profile_line line = { .line = call };
	char name[64], file[16], module[16];

	snprintf(name, sizeof(name), "space%u::Class%u::method%u", call % 97, call % 1009, call);
	snprintf(file, sizeof(file), "%u.cc", call % 999);
	snprintf(module, sizeof(module), "lib%u.so", call % 20);
	mapping.path = profile_add_string(profile, module);
	line.function = profile_add_function(profile, name, "", file, 0);
	return profile_add_location(
		profile,
		(struct profile_location){ .address = 64UL * call,
					   .mapping = profile_add_mapping(profile, &mapping),
					   .lines = profile_add_lines(profile, &line, 1) });
}

static uint32_t labels_add(struct profile *profile, uint32_t program)
{
	static const char *const keys[] = { SERVICE_KEY, "comm", "thread_name", "pid", "tid" };
	static int64_t last_pid = PROGRAMS;
	int64_t pid = program < PROGRAMS / 2 ? 1 + program : ++last_pid;
	struct profile_label labels[ARRAY_SIZE(keys)];
	char service[24], comm[24];

	snprintf(service, sizeof(service), "service%u", program % SERVICES);
	snprintf(comm, sizeof(comm), "program%u", program);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		labels[i] = (struct profile_label){ .key = profile_add_string(profile, keys[i]) };
		if (i < 3)
			labels[i].text = profile_add_string(profile, i ? comm : service);
		else
			labels[i].number = pid;
	}
	return profile_add_labels(profile, labels, ARRAY_SIZE(labels));
}

static struct profile *window_make(const struct stacks *stacks, size_t cpus)
{
	const int64_t values[] = { 1, SECOND / FREQUENCY, SECOND / FREQUENCY, 0 };
	struct profile *profile = profile_create_of_kind(KIND_CPU, SECOND / FREQUENCY);
	_cleanup_(freep) uint32_t *known = xcalloc(FUNCTIONS, sizeof(*known));

	for (size_t i = 0; i < cpus * FREQUENCY * WINDOW / SECOND; i++) {
		double point = drand48() * vector_last(stacks)->weight;
		const struct stack *stack =
			&stacks->items[vector_upper_bound(stacks, weight, point)];
		uint32_t locations[ARRAY_SIZE(stack->calls)];

		for (uint32_t j = 0; j < stack->depth; j++) {
			uint32_t call = stack->calls[stack->depth - 1 - j];

			known[call] = known[call] ?: 1 + location_add(profile, call);
			locations[j] = known[call] - 1;
		}
		profile_add_sample(profile, labels_add(profile, stack->program), locations,
				   stack->depth, values);
	}
	profile->duration = WINDOW;
	return profile;
}

static void window_append(struct store *store, const struct stacks *stacks, size_t cpus,
			  uint64_t time)
{
	_cleanup_(profile_destroyp) struct profile *profile = window_make(stacks, cpus);

	profile->time = time;
	store_append(store, profile);
}

/* A store without a folder says how large a window is. */
static size_t windows_that_fit(const struct stacks *stacks, size_t cpus)
{
	_cleanup_(store_destroyp) struct store *store = store_create(NULL, (struct retention){});

	window_append(store, stacks, cpus, 0);
	return GIB / store_report(store).bytes_in_memory;
}

int main(int count, char **arguments)
{
	_cleanup_(vector_freep) struct stacks stacks = {};
	_cleanup_(store_destroyp) struct store *store = NULL;
	uint64_t now = clock_read(CLOCK_REALTIME);
	size_t cpus, windows;

	if (count != 5)
		return 2;
	store = store_create(arguments[1], (struct retention){ .age = 24 * HOUR, .size = GIB });
	if (store_claim(store))
		return 1;
	cpus = strtoul(arguments[2], NULL, 10);
	stacks_make(&stacks, strtoul(arguments[3], NULL, 10));
	windows = windows_that_fit(&stacks, cpus);
	windows = MIN(windows, (size_t)(strtod(arguments[4], NULL) * HOUR / WINDOW));
	for (size_t i = windows; i; i--)
		window_append(store, &stacks, cpus, now - i * WINDOW);
	return store_report(store).error != 0;
}
