#include "symbolize/threads/java/threads.h"

#include "base/cleanup.h"
#include "symbolize/threads/java/objects.h"

/* A monitor's owner while another thread has inflated the lock that the holder took. */
#define ANONYMOUS_OWNER 1

#define LOCK_STACK_CAPACITY 8

/* What a monitor may know its holder by. */
struct java_thread {
	uint64_t address;
	uint64_t owner_id;
	uint64_t stack_base;
	uint64_t stack_size;
	uint32_t tid;
};

struct locked_object {
	uint64_t object;
	uint32_t tid;
};

struct java_threads {
	VECTOR(struct java_thread) all;
	VECTOR(struct locked_object) locked; /* from the threads' lock stacks */
};

static void thread_add(struct target *target, uint64_t address, struct java_threads *threads)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	const struct java_layout *walked = &target->runtime->java;
	uint64_t os_thread = target_pointer(target, address + layout->thread_os);
	uint64_t top = target_number(target, address + layout->thread_locks_top, 4);
	struct java_thread thread = {
		.address = address,
		.owner_id = layout->thread_owner_id ?
				    target_pointer(target, address + layout->thread_owner_id) :
				    address,
		.stack_base = target_pointer(target, address + walked->thread_stack_base),
		.stack_size = target_pointer(target, address + walked->thread_stack_size),
		.tid = target_number(target, os_thread + layout->os_tid, 4),
	};

	vector_push(&threads->all, thread);
	/* The top of a lock stack is an offset in its thread. */
	for (uint64_t i = 0; layout->thread_locks && i < LOCK_STACK_CAPACITY; i++) {
		uint64_t offset = layout->thread_locks + 8 * i;
		struct locked_object locked = { .object = target_pointer(target, address + offset),
						.tid = thread.tid };

		if (offset < top)
			vector_push(&threads->locked, locked);
	}
}

static void threads_find(struct target *target, struct java_threads *threads)
{
	const struct java_layout *layout = &target->runtime->java;
	uint64_t first = target_pointer(target, target->base + layout->threads), count, items;

	if (layout->thread_next) {
		for (uint64_t thread = first; thread && threads->all.count < MAX_TARGET_THREADS;
		     thread = target_pointer(target, thread + layout->thread_next))
			thread_add(target, thread, threads);
		return;
	}
	count = target_number(target, first + layout->list_length, 4);
	items = target_pointer(target, first + layout->list_threads);
	for (uint64_t i = 0; i < MIN(count, MAX_TARGET_THREADS); i++)
		thread_add(target, target_pointer(target, items + 8 * i), threads);
}

static struct thread_id holder_by_tid(uint32_t tid)
{
	return (struct thread_id){ .type = ID_TID, .value = tid };
}

/* An owner is a thread's id, or an address on its stack, or anonymous. */
static struct thread_id monitor_holder(struct target *target, const struct java_threads *threads,
				       uint64_t monitor, uint64_t object)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	uint64_t owner = target_pointer(target, monitor + layout->monitor_owner);

	if (owner == ANONYMOUS_OWNER) {
		vector_foreach(locked, &threads->locked)
			if (object && locked->object == object)
				return holder_by_tid(locked->tid);
		owner = layout->monitor_stack_locker ?
				target_pointer(target, monitor + layout->monitor_stack_locker) :
				0;
	}
	vector_foreach(thread, &threads->all)
		if (owner &&
		    (owner == thread->owner_id || thread->stack_base - owner < thread->stack_size))
			return holder_by_tid(thread->tid);
	return (struct thread_id){};
}

static void monitor_note(struct target *target, const struct java_threads *threads,
			 uint64_t monitor, struct thread_note *note, struct buffer *type)
{
	uint64_t object = java_root(target, monitor + java_layout_of(target)->monitor_object);

	note->lock = monitor;
	note->holder = monitor_holder(target, threads, monitor, object);
	java_append_class_name(target, object, type);
	buffer_append_string(type, type->count ? " monitor" : "Java monitor");
}

/* A parked thread waits for a lock if its blocker has an exclusive owner. */
static void blocker_note(struct target *target, const struct java_threads *threads,
			 uint64_t blocker, struct thread_note *note, struct buffer *type)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	uint32_t native_offset = java_field_offset(target, layout->native_field);
	uint64_t owner, native;

	if (!java_is_instance(target, blocker,
			      "java/util/concurrent/locks/AbstractOwnableSynchronizer"))
		return;
	/* Java 8 looks for the field only when it first needs it. */
	owner = java_field(target, blocker,
			   java_field_offset(target, layout->owner_field) ?:
				   java_first_field_offset(target));
	if (!java_is_instance(target, owner, "java/lang/Thread"))
		return;
	note->lock = blocker;
	java_append_class_name(target, blocker, type);
	native = native_offset ? target_pointer(target, owner + native_offset) : 0;
	vector_foreach(thread, &threads->all)
		if (native && thread->address == native)
			note->holder = holder_by_tid(thread->tid);
}

static void thread_note(struct target *target, const struct java_threads *threads,
			const struct java_thread *thread)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	_cleanup_(vector_freep) struct buffer name = {}, type = {};
	uint64_t object = java_root(target, thread->address + layout->thread_object);
	uint64_t monitor = target_pointer(target, thread->address + layout->thread_monitor);
	struct thread_note note = { .thread = holder_by_tid(thread->tid) };

	if (!java_is_instance(target, object, "java/lang/Thread"))
		object = 0;
	java_append_string(
		target, java_field(target, object, java_field_offset(target, layout->name_field)),
		&name);
	if (monitor && layout->thread_monitor && layout->monitor_owner)
		monitor_note(target, threads, monitor, &note, &type);
	else
		blocker_note(target, threads,
			     java_field(target, object,
					java_field_offset(target, layout->blocker_field)),
			     &note, &type);
	target_add_note(target, note, buffer_string(&name), buffer_string(&type));
}

static void threads_list(struct target *target)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	struct java_threads threads = {};

	if (layout->thread_os && layout->thread_object)
		threads_find(target, &threads);
	vector_foreach(thread, &threads.all)
		thread_note(target, &threads, thread);
	vector_free(&threads.all);
	vector_free(&threads.locked);
}

const struct thread_reader java_thread_reader = { .list_threads = threads_list };
