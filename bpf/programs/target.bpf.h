/* The kernel's definitions for the code that compiles both for BPF and for the host. */
#pragma once

#include "bpf/programs/maps.bpf.h"

#define WALKER GLOBAL

typedef uint32_t walk_handle;

INLINE bool target_read(void *to, uint64_t size, uint64_t address)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}

/* 0 if it cannot be read. */
INLINE uint64_t target_word(uint64_t address)
{
	uint64_t word = 0;

	target_read(&word, sizeof(word), address);
	return word;
}
