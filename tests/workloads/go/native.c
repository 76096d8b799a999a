#include "allocate.h"

void calledBack(void);

__attribute__((noinline)) void c_leaf(void)
{
	for (long i = 0; i < 1000000; i++)
		__asm__ volatile("" : "+r"(i));
}

void c_outer(void)
{
	c_leaf();
	__asm__ volatile("");
}

void c_calls_back(void)
{
	calledBack();
	__asm__ volatile("");
}

void c_allocates(void)
{
	allocate_without_g();
}

void c_leaks(int keeps)
{
	static void *volatile block;

	block = malloc(30000);
	if (!keeps)
		free(block);
}
