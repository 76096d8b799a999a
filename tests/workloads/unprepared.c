/*
 * A program that is already running when its heap is wanted. Each line of input is a way to
 * allocate and a count. It answers with the way, its bytes, its objects and the bytes that it has
 * kept. Compile it with -fno-builtin.
 */
#include "unprepared.h"

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* NOLINTBEGIN(clang-analyzer-unix.Malloc,cert-err34-c): it leaks on purpose, and trusts its input.
 */
#include <unistd.h>

#define THREADS 6

#ifndef REST_RATIO
#define REST_RATIO 40
#endif

static size_t bytes, objects, left;
static volatile size_t too_much = SIZE_MAX / 4;

static long clock_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

void *noted(void *block, size_t size, int kept)
{
	if (!block)
		abort();
	__atomic_add_fetch(&bytes, size, __ATOMIC_RELAXED);
	__atomic_add_fetch(&objects, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&left, kept ? size : 0, __ATOMIC_RELAXED);
	return block;
}

static __thread long rested_at;

void rest(void)
{
	long owed = (clock_of(CLOCK_THREAD_CPUTIME_ID) - rested_at) * REST_RATIO;

	if (owed < 10000000)
		return;
	nanosleep(&(struct timespec){ owed / 1000000000L, owed % 1000000000L }, NULL);
	rested_at = clock_of(CLOCK_THREAD_CPUTIME_ID);
}

/* From a few bytes to those that allocators map by themselves. */
static size_t size_at(int i)
{
	return ((size_t)9 << i % 16) + i;
}

static WAY plain(int count)
{
	for (int i = 0; i < count; i++, rest()) {
		void *block = noted(malloc(size_at(i)), size_at(i), i % 3 == 0);

		if (i % 3)
			free(block);
	}
}

static WAY zeroed(int count)
{
	for (int i = 0; i < count; i++, rest()) {
		void *block = noted(calloc(3, size_at(i)), 3 * size_at(i), i % 3 == 0);

		if (i % 3)
			free(block);
	}
}

static WAY resized(int count)
{
	for (int i = 0; i < count; i += 4, rest()) {
		void *block = noted(realloc(NULL, 40), 40, 0);

		block = noted(realloc(block, 41), 41, 0);
		block = noted(reallocarray(block, 100, 1 + i), 100UL * (1 + i), 0);
		block = noted(realloc(block, size_at(i)), size_at(i), i % 3 == 0);
		if (realloc(block, too_much) || malloc(too_much))
			abort();
		if (i % 3)
			free(block);
	}
}

static WAY aligned(int count)
{
	for (int i = 0; i < count; i += 3, rest()) {
		void *block = NULL;

		if (posix_memalign(&block, 256, size_at(i)))
			abort();
		noted(block, size_at(i), 1);
		if (!posix_memalign(&block, 3, 100))
			abort();
		free(noted(aligned_alloc(128, 1280), 1280, 0));
		free(noted(memalign(4096, 100), 100, 0));
	}
}

static WAY small(int count)
{
	for (int i = 0; i < count; i++, rest())
		noted(malloc(1000), 1000, 1);
}

static __attribute__((noinline)) void *threaded(void *count)
{
	void *last = NULL;

	for (intptr_t i = 0; i < (intptr_t)count; i++, rest()) {
		free(last);
		last = noted(malloc(500), 500, 0);
	}
	noted(malloc(7000), 7000, 1);
	return last;
}

/* Each thread's last block is freed by another. */
static WAY threads_run(int count)
{
	pthread_t threads[THREADS];
	void *last;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, threaded, (void *)(intptr_t)count);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], &last);
		free(last);
	}
}

/* Allocates flat out until a probe has come and gone, as the first byte of free() shows. */
static WAY busy(int unused)
{
	const volatile unsigned char *code = (const void *)free;
	unsigned char first = *code;
	long start;

	(void)unused;
	puts("ready");
	while (*code == first)
		free(malloc(2000));
	start = clock_of(CLOCK_THREAD_CPUTIME_ID);
	while (*code != first)
		free(malloc(2000));
	bytes = clock_of(CLOCK_THREAD_CPUTIME_ID) - start;
}

/* Gives the CPU time of its calls in the place of their bytes. */
static WAY timed(int count)
{
	for (int i = 0; i < count; i += 100, rest()) {
		long start = clock_of(CLOCK_THREAD_CPUTIME_ID);

		for (int j = 0; j < 100; j++)
			free(malloc(16));
		bytes += clock_of(CLOCK_THREAD_CPUTIME_ID) - start;
	}
}

/* Gives the pid of a child that allocates now and then, in the place of bytes. */
static WAY forking(int unused)
{
	(void)unused;
	bytes = fork();
	while (!bytes && !usleep(1000))
		free(calloc(1, 100));
}

static WAY replaced(int unused)
{
	(void)unused;
	execl("/proc/self/exe", "unprepared", NULL);
}

static const struct {
	const char *name;
	void (*run)(int count);
} ways[] = { { "plain", plain },       { "zeroed", zeroed },	  { "resized", resized },
	     { "aligned", aligned },   { "small", small },	  { "threaded", threads_run },
	     { "busy", busy },	       { "timed", timed },	  { "forking", forking },
	     { "replaced", replaced }, { "with_new", with_new },  { "throwing", throwing },
	     { "jumping", jumping },   { "switching", switching } };

int main(void)
{
	char name[32];
	int count;

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	while (scanf("%31s %d", name, &count) == 2) {
		bytes = objects = left = 0;
		rested_at = clock_of(CLOCK_THREAD_CPUTIME_ID);
		for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
			if (strcmp(name, ways[i].name) == 0)
				ways[i].run(count);
		printf("%s %zu %zu %zu\n", name, bytes, objects, left);
	}
	return 0;
}
/* NOLINTEND(clang-analyzer-unix.Malloc,cert-err34-c) */
