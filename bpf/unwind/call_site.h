/* Tells whether a call can return to an address. It compiles both for BPF and for the host. */
#pragma once

#include "bpf/abi/arch.h"

#ifdef ARCH_X86_64

#define CALL_SITE_ALIGNMENT 1

/* The length of an indirect call whose ModRM and SIB bytes these are, without prefixes. */
INLINE uint32_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
	uint32_t mode = modrm >> 6, has_sib = (modrm & 7) == 4;

	if (mode == 3)
		return 2;
	if (mode == 2 || (!mode && ((has_sib ? sib : modrm) & 7) == 5))
		return 6 + has_sib;
	return 2 + has_sib + mode;
}

/*
 * @before is the word that ends at the address. x86 code cannot be decoded backwards, so only
 * "false" is certain. Calls have the same forms in 32-bit code.
 */
INLINE bool call_may_end(uint64_t before)
{
	if ((uint8_t)(before >> 24) == 0xe8)
		return true;
	for (uint32_t length = 2; length <= 7; length++) {
		uint64_t bytes = before >> (64 - 8 * length);

		if ((bytes & 0x38ff) == 0x10ff &&
		    indirect_call_length(bytes >> 8, bytes >> 16) == length)
			return true;
	}
	return false;
}

#else

#define CALL_SITE_ALIGNMENT 4

/* @before is the word that ends at the address. The calls are bl, and blr in all its forms. */
INLINE bool call_may_end(uint64_t before)
{
	uint32_t instruction = before >> 32;

	return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfe600000) == 0xd6200000;
}

#endif
