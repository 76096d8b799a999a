/* Registers, by their DWARF numbers, and the signal frame of the architecture being built for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The verifier of Linux 5.10 needs every function that takes a pointer to be inlined. */
#define INLINE static inline __attribute__((always_inline))

/* Hides a value's history from clang, so that the bound that follows stays where it is written. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#define CACHE_LINE 64

/* 2^64 over the golden ratio. The high bits of a product with it make a hash. */
#define GOLDEN 0x9e3779b97f4a7c15

INLINE uint64_t key_mix(uint64_t key, uint64_t word)
{
	key = (key ^ word) * GOLDEN;
	return key ^ key >> 29;
}

/* BPF has no prefetch. Loads whose results are unused let the cache misses overlap. */
#define PREFETCH(address, size)                                \
	_Pragma("unroll") for (uint32_t at_ = 0; at_ < (size); \
			       at_ += CACHE_LINE)(void)((const volatile uint8_t *)(address))[at_]

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86_64)
#define ARCH_X86_64 1
#include "bpf/abi/arch_x86_64.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define ARCH_ARM64 1
#include "bpf/abi/arch_arm64.h"
#else
#error "lsprofd runs on x86-64 and arm64"
#endif
