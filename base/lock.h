#pragma once

#include <pthread.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(pthread_mutex_t, pthread_mutex_unlock)

/* Holds a mutex until the end of the block. */
#define LOCK_SCOPE(mutex)                                                                 \
	__attribute__((unused)) _cleanup_(pthread_mutex_unlockp) pthread_mutex_t *held_ = \
		(pthread_mutex_lock(mutex), (mutex))
