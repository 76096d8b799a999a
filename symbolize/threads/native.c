#include "symbolize/threads/native.h"

#include <linux/futex.h>
#include <stddef.h>

#include "bpf/abi/abi.h"

/* From Linux 5.14. */
#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif

/* The start of pthread_mutex_t on 64-bit machines. Static initialisers make it part of the ABI. */
struct glibc_mutex {
	uint32_t lock;
	uint32_t count;
	uint32_t owner;
	uint32_t users;
	uint32_t kind;
	uint32_t spins;
	uint64_t robust_list[2];
};

#define MUTEX_CONTENDED 2
#define MUTEX_TYPE 0x3
#define MUTEX_RECURSIVE 1
#define MUTEX_ROBUST 0x10
#define MUTEX_SHARED 0x80
#define MUTEX_ELISION 0x300

/* The start of pthread_rwlock_t, from glibc 2.25. */
struct glibc_rwlock {
	uint32_t readers;
	uint32_t writers;
	uint32_t phase_futex;
	uint32_t writers_futex;
	uint32_t padding[2];
	uint32_t writer;
};

#define RWLOCK_WRITE_PHASE 1
#define RWLOCK_READER_SHIFT 3
#define RWLOCK_LARGEST_FUTEX 3

static struct thread_id holder_by_tid(uint32_t tid)
{
	return (struct thread_id){ .type = tid ? ID_TID : ID_UNKNOWN, .value = tid };
}

/* glibc has other futexes with the value 2, so every field must be that of a held mutex. */
static bool mutex_is_held(const struct glibc_mutex *mutex, const struct futex_call *call)
{
	if (!mutex->owner || mutex->owner >= MAX_PIDS || !mutex->users ||
	    mutex->users >= MAX_PIDS ||
	    mutex->kind & ~(MUTEX_TYPE | MUTEX_ROBUST | MUTEX_SHARED | MUTEX_ELISION))
		return false;
	if (mutex->kind & MUTEX_ROBUST)
		return mutex->lock == (mutex->owner | FUTEX_WAITERS);
	return call->value == MUTEX_CONTENDED && mutex->lock - 1 < MUTEX_CONTENDED &&
	       !mutex->count == ((mutex->kind & MUTEX_TYPE) != MUTEX_RECURSIVE) &&
	       !mutex->robust_list[0] && !mutex->robust_list[1];
}

static bool mutex_find(struct target *target, const struct futex_wait *wait)
{
	uint64_t address = wait->call.address;
	struct glibc_mutex mutex;

	return address % 8 == 0 && target_copy(target, &mutex, sizeof(mutex), address) &&
	       mutex_is_held(&mutex, &wait->call) &&
	       target_add_lock(target, wait, "pthread mutex", address, holder_by_tid(mutex.owner));
}

/* A waiter sleeps on one of three words. Alignment and the value that it expects tell which. */
static bool rwlock_find(struct target *target, const struct futex_wait *wait)
{
	uint64_t address = wait->call.address;
	struct thread_id holder = {};
	struct glibc_rwlock lock;

	if (address % 8)
		address -= offsetof(struct glibc_rwlock, writers_futex);
	else if (wait->call.value <= RWLOCK_LARGEST_FUTEX)
		address -= offsetof(struct glibc_rwlock, phase_futex);
	if (!target_copy(target, &lock, sizeof(lock), address) || lock.padding[0] ||
	    lock.padding[1] || (lock.phase_futex | lock.writers_futex) > RWLOCK_LARGEST_FUTEX ||
	    lock.writer >= MAX_PIDS)
		return false;
	if (lock.readers & RWLOCK_WRITE_PHASE)
		holder = holder_by_tid(lock.writer);
	else if (lock.readers >> RWLOCK_READER_SHIFT)
		holder.type = ID_READERS;
	return target_add_lock(target, wait, "pthread rwlock", address, holder);
}

bool native_lock_find(struct target *target, const struct futex_wait *wait)
{
	uint32_t command = wait->call.operation & FUTEX_CMD_MASK;
	uint64_t address = wait->call.address;

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
		return target_add_lock(
			target, wait, "PI futex", address,
			holder_by_tid(target_number(target, address, 4) & FUTEX_TID_MASK));
	if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
		return false;
	if (wait->caller == CALLER_RWLOCK)
		return rwlock_find(target, wait);
	return wait->caller == CALLER_GLIBC && mutex_find(target, wait);
}
