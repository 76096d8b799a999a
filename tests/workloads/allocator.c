/* An allocator that passes calls on to libc's, and says which calls of prctl() reach it. */
#include <stdio.h>

void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void libc_free(void *block) __asm__("__libc_free");

void free(void *block)
{
	libc_free(block);
}

void *memalign(size_t alignment, size_t size)
{
	return libc_memalign(alignment, size);
}

/* Like tcmalloc, it calls itself through the loader under a name of its own. */
void *own_memalign(size_t alignment, size_t size) __attribute__((alias("memalign"), malloc));

void *valloc(size_t size)
{
	return own_memalign(4096, size);
}

int prctl(int option)
{
	printf("prctl %d\n", option);
	return 0;
}
