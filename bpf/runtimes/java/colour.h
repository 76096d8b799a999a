/* The references of the Z collector. */
#pragma once

#include "bpf/abi/abi.h"

/*
 * A generational ZGC shifts a reference to make room for its colour. On x86-64 the shift ends at
 * the one bit of 12 to 15 that is set for remapping.
 */
INLINE uint64_t java_uncolour(uint64_t reference)
{
	uint64_t remapped = reference >> 12 & 15;

	if (reference <= UINT16_MAX)
		return 0;
	if (!(reference >> 48))
		return reference;
	if (ARCH_HAS_LINK_REGISTER)
		return reference >> 16;
	return reference >> (remapped & 1 ? 13 : remapped & 2 ? 14 : remapped & 4 ? 15 : 16);
}
