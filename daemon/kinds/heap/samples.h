/* The last touches to the samples of a heap's window, which need its names and its processes. */
#pragma once

#include "daemon/window/allocations.h"
#include "proto/profile/profile.h"

/* The signal that killed a process whose wait() status is @status, or 0. */
uint32_t killer_of(uint32_t status);

/*
 * Labels each sample with its process's resident size and the signal that killed it, and makes the
 * caller of C++'s new the leaf. It reorders @owners.
 */
void heap_samples_finish(struct profile *profile, struct heap_owners *owners);
