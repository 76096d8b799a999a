#include "daemon/dump/stacks.h"

#include "base/text.h"
#include "proto/profile/origin.h"
#include "proto/profile/waits.h"

struct frames {
	VECTOR_FIELDS(struct dump_frame);
};

static void frames_list(const struct profile *profile, const struct profile_sample *sample,
			struct frames *frames)
{
	for (size_t i = 0; i < sample->depth; i++) {
		struct profile_lines lines = profile_location_lines(profile, sample->locations[i]);
		const struct profile_mapping *mapping =
			profile_location_mapping(profile, sample->locations[i]);

		for (const struct profile_line *line = lines.items;
		     line < lines.items + lines.count; line++) {
			const struct profile_function *function =
				profile_function(profile, line->function);
			struct dump_frame frame = {
				.name = function->name,
				.file = function->file,
				.line = line->line,
				.module = mapping ? mapping->path : 0,
				.kind = frame_kind_find(profile, function, mapping),
			};

			vector_push(frames, frame);
		}
	}
}

static bool is_glibc(const char *path)
{
	const char *name = text_base_name(path);

	return text_after(name, "libc.so.6") || text_after(name, "libc-2.") ||
	       text_after(name, "libpthread");
}

/* Looks at the innermost user frames that are in one file. A static program has only names. */
static enum futex_caller caller_find(const struct dump *dump, const struct frames *frames)
{
	const struct dump_frame *leaf = NULL;

	vector_foreach(frame, frames) {
		const char *name = dump_string(dump, frame->name);

		if (frame->kind == FRAME_KIND_KERNEL || frame->kind == FRAME_KIND_GAP)
			continue;
		leaf = leaf ?: frame;
		if (text_equal(name, "syscall"))
			return CALLER_OTHER;
		if (frame->module != leaf->module)
			break;
		name += strspn(name, "_");
		name = text_after(name, "GI_") ? name + 2 + strspn(name + 2, "_") : name;
		if (text_after(name, "pthread_rwlock_"))
			return CALLER_RWLOCK;
		if (text_after(name, "pthread_mutex_"))
			return CALLER_GLIBC;
	}
	return leaf && is_glibc(dump_string(dump, leaf->module)) ? CALLER_GLIBC : CALLER_OTHER;
}

static bool has_user_frames(const struct frames *frames)
{
	vector_foreach(frame, frames)
		if (frame->kind != FRAME_KIND_KERNEL && frame->kind != FRAME_KIND_GAP)
			return true;
	return false;
}

/*
 * Leaves out the kernel frames of an ordinary wait. Among interpreted frames, it also leaves out
 * the runtime's own, but for the named ones in which the thread is.
 */
static void frames_tidy(const struct dump *dump, enum dump_state state, struct frames *frames)
{
	bool hides_kernel =
		state != DUMP_RUNNING && state != DUMP_UNINTERRUPTIBLE && has_user_frames(frames);
	size_t kept = 0, innermost = 0;

	while (innermost < frames->count &&
	       !frame_kind_is_interpreted(frames->items[innermost].kind))
		innermost++;
	for (size_t i = 0; i < frames->count; i++) {
		const struct dump_frame *frame = &frames->items[i];

		if (frame->kind == FRAME_KIND_KERNEL && hides_kernel)
			continue;
		if (innermost < frames->count &&
		    runtime_by_file_name(dump_string(dump, frame->module)) &&
		    (i > innermost || dump_frame_is_unnamed(dump, frame)))
			continue;
		frames->items[kept++] = *frame;
	}
	frames->count = kept;
}

static void stack_take(struct dump *dump, struct dump_thread *thread,
		       const struct profile_sample *sample, unsigned int languages)
{
	_cleanup_(vector_freep) struct frames frames = {};
	const struct profile_label *wait = profile_label(dump->profile, sample, WAIT_KEY);
	size_t kept = 0;

	frames_list(dump->profile, sample, &frames);
	thread->has_stack = true;
	thread->wait = wait ? wait->text : 0;
	thread->waits_for_lock = wait_reason_of(dump->profile, sample) == WAIT_LOCK;
	thread->caller = caller_find(dump, &frames);
	if (!languages)
		frames_tidy(dump, thread->state, &frames);
	/* The state already says what the leaf of a runnable thread does. */
	for (size_t i = thread->state == DUMP_RUNNABLE; i < frames.count; i++)
		if (!languages || (languages | 1U << FRAME_KIND_GAP) >> frames.items[i].kind & 1)
			frames.items[kept++] = frames.items[i];
	if (kept)
		thread->stack =
			interner_add(&dump->stacks, frames.items, kept * sizeof(*frames.items));
}

static void stack_mark_missing(struct dump *dump, struct dump_thread *thread)
{
	struct dump_frame marker = { .name = profile_add_string(dump->profile, "[no stack]"),
				     .kind = FRAME_KIND_GAP };

	thread->stack = interner_add(&dump->stacks, &marker, sizeof(marker));
}

static int by_ids(const void *a, const void *b)
{
	const struct dump_thread *left = *(struct dump_thread *const *)a;
	const struct dump_thread *right = *(struct dump_thread *const *)b;

	return COMPARE(left->process->pid, right->process->pid) ?: COMPARE(left->tid, right->tid);
}

void dump_take_stacks(struct dump *dump, unsigned int languages)
{
	struct dump_thread *thread;

	for (uint32_t i = 0; i < profile_sample_count(dump->profile); i++) {
		struct profile_sample sample = profile_sample(dump->profile, i);
		uint32_t tid = profile_label_number(dump->profile, &sample, "tid");

		thread = hashmap_get(&dump->threads, &tid);
		if (thread)
			stack_take(dump, thread, &sample, languages);
	}
	hashmap_foreach(thread, &dump->threads) {
		if (!dump_thread_is_selected(thread) ||
		    !(thread->is_captured || dump_thread_is_alive(dump, thread)))
			continue;
		if (!thread->has_stack)
			stack_mark_missing(dump, thread);
		if (!thread->is_captured)
			thread->state = dump_state_of(thread->latest.state);
		thread->name = profile_add_string(dump->profile, thread->comm.text);
		vector_push(&dump->shown, thread);
	}
	vector_sort(&dump->shown, by_ids);
}

/* The lower, the sooner a reader should see the thread. */
static int rank_of(const struct dump_thread *thread)
{
	if (thread->is_deadlocked)
		return 0;
	if (thread->is_holder)
		return 1;
	if (thread->lock.address || thread->waits_for_lock)
		return 2;
	return thread->state == DUMP_SLEEPING ? 4 : 3;
}

static int by_rank(const void *a, const void *b)
{
	const struct dump_thread *left = *(struct dump_thread *const *)a;
	const struct dump_thread *right = *(struct dump_thread *const *)b;

	return COMPARE(left->process->pid, right->process->pid) ?:
		       COMPARE(rank_of(left), rank_of(right))	?:
								  COMPARE(left->tid, right->tid);
}

void dump_group_threads(struct dump *dump)
{
	_cleanup_(vector_freep) struct dump_threads ranked = {};
	_cleanup_(interner_deinit) struct interner keys = {};

	vector_foreach(thread, &dump->shown)
		vector_push(&ranked, *thread);
	vector_sort(&ranked, by_rank);
	vector_foreach(item, &ranked) {
		struct dump_thread *thread = *item;
		const uint32_t key[] = { thread->process->pid, thread->state, thread->wait,
					 thread->stack };
		uint32_t number = interner_add(&keys, key, sizeof(key));

		if (number >= dump->groups.count)
			vector_push(&dump->groups, (struct dump_group){});
		vector_push(&dump->groups.items[number].threads, thread);
	}
}
