/* Where a thread's own stack ends. It compiles both for BPF and for the host. */
#pragma once

#include "bpf/abi/abi.h"

/* A thread's stack is taken to be at most this long. */
#define MAX_STACK_SIZE (64UL << 20)

/* This much of a thread's control block holds the bounds of its stack, in glibc and in musl. */
#define CONTROL_BLOCK_SIZE 2048UL

INLINE bool stack_holds(uint64_t top, uint64_t sp)
{
	return top - sp < MAX_STACK_SIZE;
}

/* The end of the thread's own stack, if that holds @sp. */
INLINE uint64_t stack_top(const struct stack_place *place, uint64_t sp)
{
	/* glibc and musl put a thread's control block just above its stack. */
	return place->is_main || stack_holds(place->main_top, sp) ? place->main_top :
								    place->thread_pointer;
}

/* On arm64 the thread pointer is the block's end, since thread-local variables follow. */
INLINE uint64_t control_block_start(uint64_t thread_pointer)
{
	return thread_pointer - (ARCH_HAS_LINK_REGISTER ? CONTROL_BLOCK_SIZE : 0);
}
