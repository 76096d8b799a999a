#pragma once

#include <pthread.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(pthread_mutex_t, pthread_mutex_unlock)

static inline pthread_mutex_t *lock_acquire(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

typedef pthread_mutex_t *held_lock;

/* Holds a mutex until the end of the block. */
#define LOCK_SCOPE(mutex)                                                          \
	__attribute__((unused)) _cleanup_(pthread_mutex_unlockp) held_lock held_ = \
		lock_acquire(mutex)
