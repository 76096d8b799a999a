#include "daemon/kinds/carry.h"

#include "base/alloc.h"
#include "proto/profile/merge.h"

const struct live_allocation *allocation_of(const struct live_allocations *allocations,
					    const struct live_bytes *live_bytes)
{
	return key_find(allocations, &live_bytes->key) ?:
							 key_find(allocations,
								  (&(struct allocation_key){ live_bytes->key.process, 0 }));
}

void allocations_prune(struct live_allocations *allocations, const struct live_bytes_list *live)
{
	size_t kept = 0;

	vector_foreach(allocation, allocations)
		if (key_find(live, &allocation->key) &&
		    !(kept &&
		      allocation_key_compare(&allocations->items[kept - 1], allocation) == 0))
			allocations->items[kept++] = *allocation;
	allocations->count = kept;
}

/* The stacks that are carried over to the next window. */
struct carry {
	struct profile *profile;
	struct interner locations;
	struct live_allocations allocations;
	size_t memory_limit;
};

static uint32_t sample_carry(struct frame_copy *frames, uint32_t number)
{
	_cleanup_(vector_freep) VECTOR(struct profile_label) labels = {};
	_cleanup_(vector_freep) struct u32_vector stack = {};
	struct profile_sample sample = profile_sample(frames->from, number);

	for (size_t i = 0; i < sample.depth; i++)
		vector_push(&stack, frames->locations.numbers[sample.locations[i]]);
	for (size_t i = 0; i < sample.label_count; i++) {
		struct profile_label label = sample.labels[i];

		label.key = frame_copy_string(frames, label.key);
		label.text = frame_copy_string(frames, label.text);
		vector_push(&labels, label);
	}
	return profile_add_sample(frames->to,
				  profile_add_labels(frames->to, labels.items, labels.count),
				  stack.items, stack.count, (int64_t[KIND_MAX_TYPES]){});
}

/* Past the limit, only the entries of whole processes are carried over. */
static void allocations_carry(struct carry *carry, struct live_allocations *allocations,
			      const struct profile *from, const struct live_bytes_list *live)
{
	_cleanup_(frame_copy_deinit) struct frame_copy frames = { from, carry->profile,
								  &carry->locations,
								  .detail = DETAIL_ADDRESSES };
	_cleanup_(freep) uint32_t *copies = xcalloc(profile_sample_count(from), sizeof(*copies));

	vector_sort(allocations, allocation_key_compare);
	allocations_prune(allocations, live);
	frame_copy_init(&frames);
	vector_foreach(allocation, allocations) {
		struct profile_sample sample = profile_sample(from, allocation->sample);

		frame_copy_want(&frames, sample.locations, sample.depth);
	}
	frame_copy_run(&frames);
	vector_foreach(allocation, allocations) {
		uint32_t *copy = &copies[allocation->sample];

		if (!*copy && (allocation->key.serial < SPACE_PARTS ||
			       profile_memory(carry->profile) < carry->memory_limit))
			*copy = 1 + sample_carry(&frames, allocation->sample);
		if (*copy)
			vector_push(&carry->allocations,
				    (struct live_allocation){ allocation->key, *copy - 1 });
	}
}

void carried_deinit(struct carried *carried)
{
	profile_destroy(carried->profile);
	vector_free(&carried->allocations);
}

/* A process's own entries come again in later windows, with the labels that it has by then. */
static void older_drop_repeated(struct carried *carried, struct window *window)
{
	size_t kept = 0;

	vector_sort(&window->allocations, allocation_key_compare);
	vector_foreach(allocation, &carried->allocations)
		if (!key_find(&window->allocations, &allocation->key))
			carried->allocations.items[kept++] = *allocation;
	carried->allocations.count = kept;
}

struct profile *carried_finish(struct carried *carried, struct window *window, level_adder *add)
{
	_cleanup_(vector_freep) struct live_bytes_list live = window->live;
	_cleanup_(merge_deinit) struct merge merge = { .settings = { .detail = DETAIL_ADDRESSES,
								     .keeps_moments = true,
								     .limit = SIZE_MAX,
								     .drops_empty = true } };
	struct carry carry = { profile_create_of_kind(window->settings->kind,
						      window->profile->period),
			       .memory_limit = window->settings->memory_limit / 3 };
	_cleanup_(profile_destroyp) struct profile *own = NULL;

	older_drop_repeated(carried, window);
	if (carried->profile)
		allocations_carry(&carry, &carried->allocations, carried->profile, &live);
	allocations_carry(&carry, &window->allocations, window->profile, &live);
	interner_deinit(&carry.locations);
	vector_sort(&carry.allocations, allocation_key_compare);
	allocations_prune(&carry.allocations, &live);
	vector_foreach(live_bytes, &live) {
		const struct live_allocation *allocation =
			allocation_of(&carry.allocations, live_bytes);

		if (allocation)
			add(carry.profile, allocation->sample, live_bytes);
	}
	carried_deinit(carried);
	carried->profile = carry.profile;
	carried->allocations = carry.allocations;

	window->live = (struct live_bytes_list){};
	own = window_finish(window);
	return merge_add(&merge, own, false) || merge_add(&merge, carried->profile, false) ?
		       TAKE_PTR(own) :
		       merge_finish(&merge);
}
