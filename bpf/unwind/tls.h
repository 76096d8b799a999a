/*
 * Finds a thread-local variable. It compiles both for BPF and for the host. The file that includes
 * it defines what bpf/programs/target.bpf.h does.
 */
#pragma once

#include "bpf/abi/abi.h"

/* Static thread-local storage is nearer to the thread pointer than this, and no heap is. */
#define MAX_TLS_DISTANCE (4UL << 20)

/* glibc's vector has two words for each module, and its length and generation before them. */
INLINE uint64_t tls_in_module(bool is_musl, uint64_t thread_pointer, uint64_t slot,
			      bool has_generation)
{
	uint64_t module = target_word(slot), block;
	const int64_t glibc = ARCH_GLIBC_TLS_VECTOR, musl = ARCH_MUSL_TLS_VECTOR;
	uint64_t vector = target_word(thread_pointer + (is_musl ? musl : glibc));

	if (!module || module > target_word(is_musl ? vector : vector - 16))
		return 0;
	if (has_generation && !is_musl && target_word(vector) < target_word(slot + 16))
		return 0;
	block = target_word(vector + module * (is_musl ? 8 : 16));
	return block + 1 > 1 ? block + target_word(slot + 8) : 0;
}

/* The variable's address, or 0 if this thread has none. */
INLINE uint64_t tls_address(enum tls_access access, uint64_t place, bool is_musl,
			    uint64_t thread_pointer)
{
	uint64_t distance = place;

	if (access == TLS_OFFSET_SLOT || access == TLS_DESCRIPTOR_SLOT)
		distance = target_word(place + (access == TLS_OFFSET_SLOT ? 0 : 8));
	if (!access || !distance || !thread_pointer)
		return 0;
	if (access == TLS_MODULE_SLOT)
		return tls_in_module(is_musl, thread_pointer, place, false);
	if (access == TLS_DESCRIPTOR_SLOT && distance + MAX_TLS_DISTANCE > 2 * MAX_TLS_DISTANCE)
		return tls_in_module(is_musl, thread_pointer, distance, true);
	return thread_pointer + distance;
}
