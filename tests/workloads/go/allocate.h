/* An allocation by C code that Go has called. */
#pragma once

#include <stdlib.h>

/* Go keeps its goroutine in this register, which C code is free to use. */
#ifdef __x86_64__
#define GO_REGISTER "r14"
#else
#define GO_REGISTER "x28"
#endif

static inline __attribute__((always_inline)) void allocate_without_g(void)
{
	register size_t size __asm__(GO_REGISTER) = 1 << 20;
	void *volatile block;

	__asm__ volatile("" : "+r"(size));
	block = malloc(size);
	__asm__ volatile("" : "+r"(size));
	free(block);
}
