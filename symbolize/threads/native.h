/* The native locks that record their holders: glibc's mutex and rwlock, and any PI futex. */
#pragma once

#include "symbolize/threads/target.h"

/* If the futex belongs to such a lock, adds a note and returns true. */
bool native_lock_find(struct target *target, const struct futex_wait *wait);
