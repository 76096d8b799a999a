#include "symbolize/threads/python/threads.h"

#include "base/cleanup.h"
#include "symbolize/threads/python/objects.h"

#define MAX_INTERPRETERS 64

/* The native frames between a lock's method and the kernel are smaller than this. */
#define LOCK_FRAMES_SIZE 2048

/* threading._active has each Thread under its pthread_t. */
static void interpreter_list(struct target *target, uint64_t interpreter)
{
	const struct python_thread_layout *layout = python_layout_of(target);
	uint64_t modules = target_pointer(target, interpreter + layout->interpreter_modules);
	uint64_t module =
		python_items_find(target, python_dict_items(target, modules), "threading");
	uint64_t globals = target_pointer(target, module + layout->header_size);
	struct python_items threads = python_dict_items(
		target, python_items_find(target, python_dict_items(target, globals), "_active"));
	_cleanup_(vector_freep) struct buffer name = {};

	while (python_items_next(target, &threads)) {
		struct thread_id id = { .type = ID_PTHREAD,
					.value = python_integer(target, threads.key) };
		struct python_items attributes = python_attributes(target, threads.value);

		name.count = 0;
		python_append_string(target, python_items_find(target, attributes, "_name"), &name);
		if (name.count)
			target_add_note(target, (struct thread_note){ .thread = id },
					buffer_string(&name), "");
	}
}

/* The main interpreter is last in the list, so its name for a thread is the one that stays. */
static void threads_list(struct target *target)
{
	const struct python_layout *layout = &target->runtime->python;
	uint64_t link = target->base + target->runtime->root + layout->runtime_interpreters;

	for (size_t i = 0; i < MAX_INTERPRETERS && python_layout_of(target)->version; i++) {
		uint64_t interpreter = target_pointer(target, link);

		if (!interpreter)
			return;
		interpreter_list(target, interpreter);
		link = interpreter + layout->interpreter_next;
	}
}

/* Both kinds of lock begin with a semaphore's address or a PyMutex. An RLock's owner is next. */
static bool lock_note(struct target *target, const struct futex_wait *wait, uint64_t object)
{
	struct thread_id holder = { .type = ID_UNRECORDED };

	if (python_has_type(target, object, "_thread.lock"))
		return target_add_lock(target, wait, "Python Lock", object, holder);
	holder.value = target_pointer(target, object + python_layout_of(target)->header_size + 8);
	holder.type = holder.value ? ID_PTHREAD : ID_UNKNOWN;
	return python_has_type(target, object, "_thread.RLock") &&
	       target_add_lock(target, wait, "Python RLock", object, holder);
}

static bool semaphore_try(struct target *target, const struct futex_wait *wait, uint64_t object)
{
	uint64_t field = object + python_layout_of(target)->header_size;

	return object % 8 == 0 && target_pointer(target, field) == wait->call.address &&
	       lock_note(target, wait, object);
}

static bool lock_find(struct target *target, const struct futex_wait *wait)
{
	const struct futex_call *call = &wait->call;
	size_t header = python_layout_of(target)->header_size;

	if (!header)
		return false;
	/* The waiter for a PyMutex has a semaphore on its stack, just after the mutex's address. */
	if (call->address - call->stack_pointer < LOCK_FRAMES_SIZE)
		return lock_note(target, wait, target_pointer(target, call->address - 8) - header);
	/* Otherwise a frame holds the lock that owns the semaphore, or a method bound to it. */
	for (size_t offset = 0; offset < LOCK_FRAMES_SIZE; offset += 8) {
		uint64_t word = target_pointer(target, call->stack_pointer + offset);

		if (word % 8 == 0 &&
		    (semaphore_try(target, wait, word) ||
		     semaphore_try(target, wait, target_pointer(target, word + header + 8))))
			return true;
	}
	return false;
}

const struct thread_reader python_thread_reader = { .list_threads = threads_list,
						    .find_lock = lock_find };
