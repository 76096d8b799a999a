/*
 * Makes memory resident in every way, each in a function of its own, and releases some of it.
 *
 *   touches STEP...
 *
 * The steps are listed at the end. For each function that touches memory, it prints "NAME BYTES"
 * with what /proc/self/pagemap says is still resident, and then "total BYTES".
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define SIZE (16 * MIB)
#define HUGE_SIZE (2 * MIB)
#define PAGE 4096
#define IS_PRESENT (1UL << 63)

#ifdef __clang__
#define TOUCHER __attribute__((noinline, disable_tail_calls))
#else
#define TOUCHER __attribute__((noipa))
#endif

static struct region {
	const char *name;
	char *start;
	size_t size;
} regions[32];
static size_t region_count;
static char **later_steps;

static void check(int holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(2);
	}
}

static char *note(const char *name, char *start, size_t size)
{
	regions[region_count++] = (struct region){ name, start, size };
	return start;
}

static char *map(size_t size, int flags, int fd)
{
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	check(start != MAP_FAILED, "mmap");
	return start;
}

static char *map_small(size_t size)
{
	char *start = map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

static inline __attribute__((always_inline)) char *fill(char *start, size_t size)
{
	for (size_t i = 0; i < size; i += PAGE)
		((volatile char *)start)[i] = 1;
	return start;
}

TOUCHER static void kept(void)
{
	fill(note(__func__, map_small(SIZE), SIZE), SIZE);
}

TOUCHER static void unmapped(void)
{
	munmap(fill(note(__func__, map_small(SIZE), SIZE / 2), SIZE) + SIZE / 2, SIZE / 2);
}

TOUCHER static void advised(void)
{
	char *start = fill(note(__func__, map_small(SIZE), SIZE), SIZE);

	madvise(start, SIZE / 2, MADV_DONTNEED);
}

TOUCHER static void second_touch(char *start)
{
	fill(note(__func__, start, SIZE), SIZE);
}

TOUCHER static void first_touch(void)
{
	char *start = fill(note(__func__, map_small(SIZE), 0), SIZE);

	madvise(start, SIZE, MADV_DONTNEED);
	second_touch(start);
	fill(start, SIZE);
}

TOUCHER static void by_break(void)
{
	char *start = sbrk(SIZE);

	madvise((char *)((uintptr_t)start & -PAGE), SIZE, MADV_NOHUGEPAGE);
	fill(note(__func__, start, SIZE / 2), SIZE);
	sbrk(-(intptr_t)(SIZE / 2));
}

/* Its old addresses are used again, and released. */
TOUCHER static void remapped(void)
{
	char *old = fill(map_small(SIZE), SIZE), *new = map_small(SIZE);

	check(mremap(old, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new, "mremap");
	note(__func__, new, SIZE);
	old = mmap(old, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0);
	munmap(fill(old, SIZE), SIZE);
}

TOUCHER static void populated(void)
{
	note(__func__, map(SIZE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1), SIZE);
}

TOUCHER static void read_into(void)
{
	int fd = open("/dev/zero", O_RDONLY);

	check(read(fd, note(__func__, map_small(SIZE), SIZE), SIZE) == SIZE, "read");
	close(fd);
}

/* Such pages all map the kernel's page of zeroes, which is nobody's. */
TOUCHER static void only_read(void)
{
	volatile char *start = note(__func__, map_small(SIZE), 0);

	for (size_t i = 0; i < SIZE; i += PAGE)
		(void)start[i];
}

TOUCHER static void shared(void)
{
	fill(note(__func__, map(SIZE, MAP_SHARED | MAP_ANONYMOUS, -1), SIZE), SIZE);
}

static char *map_huge(void)
{
	char *start = map(SIZE + HUGE_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	start += -(uintptr_t)start % HUGE_SIZE;
	madvise(start, SIZE, MADV_HUGEPAGE);
	return start;
}

TOUCHER static void huge(void)
{
	fill(note(__func__, map_huge(), SIZE), SIZE);
}

TOUCHER static void huge_halved(void)
{
	char *start = fill(note(__func__, map_huge(), SIZE), SIZE);

	/* Else the kernel would fill the holes again. */
	madvise(start, SIZE, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < SIZE; i += HUGE_SIZE)
		madvise(start + i, HUGE_SIZE / 2, MADV_DONTNEED);
}

/* The file "data" has four times SIZE. Reading one page of it maps those around. */
static inline __attribute__((always_inline)) char *file_read(void)
{
	int fd = open("data", O_RDONLY);
	char *start = map(4 * SIZE, MAP_PRIVATE, fd);

	close(fd);
	for (size_t i = 0; i < 4 * SIZE; i += PAGE)
		(void)((volatile char *)start)[i];
	return start;
}

TOUCHER static void file_kept(void)
{
	note(__func__, file_read(), 4 * SIZE);
}

TOUCHER static void file_unmapped(void)
{
	munmap(note(__func__, file_read(), 0), 4 * SIZE);
}

/* The pages are there before they are mapped. */
TOUCHER static void shared_again(void)
{
	int fd = memfd_create("shared", 0);

	check(!fallocate(fd, 0, 0, 2 * SIZE), "fallocate");
	fill(note(__func__, map(2 * SIZE, MAP_SHARED, fd), 2 * SIZE), 2 * SIZE);
}

/* Every other page stays, so compaction has much to move. Its figure is not printed. */
TOUCHER static void scattered(void)
{
	char *start = fill(map_small(4 * SIZE), 4 * SIZE);

	for (size_t i = 0; i < 4 * SIZE; i += 2UL * PAGE)
		madvise(start + i, PAGE, MADV_DONTNEED);
}

/* Memory that the kernel will make huge. */
TOUCHER static void collapsed(void)
{
	char *start = map_huge();

	madvise(start, SIZE, MADV_NOHUGEPAGE);
	madvise(fill(note(__func__, start, SIZE), SIZE), SIZE, MADV_HUGEPAGE);
}

static void halve_last(void)
{
	madvise(regions[region_count - 1].start, SIZE, MADV_NOHUGEPAGE);
	madvise(regions[region_count - 1].start, SIZE / 2, MADV_DONTNEED);
}

static void everything(void)
{
	void (*const all[])(void) = { kept,	     unmapped,	advised,     first_touch,
				      by_break,	     remapped,	populated,   read_into,
				      only_read,     shared,	huge,	     huge_halved,
				      file_unmapped, file_kept, shared_again };

	for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++)
		all[i]();
}

TOUCHER static void copied(void)
{
	fill(note(__func__, regions[0].start, SIZE / 2), SIZE / 2);
}

/* The child goes on with the next steps, and the parent waits. */
static void in_child(void)
{
	pid_t child = fork();

	if (child)
		_exit(waitpid(child, NULL, 0) != child);
}

static void replace(void)
{
	execv("/proc/self/exe", later_steps - 1);
	check(0, "exec");
}

static size_t resident_in(int pagemap, const struct region *region)
{
	static uint64_t entries[4 * SIZE / PAGE];
	size_t count = region->size / PAGE, present = 0;

	check(pread(pagemap, entries, count * sizeof(*entries),
		    (off_t)((uintptr_t)region->start / PAGE * sizeof(*entries))) ==
		      (ssize_t)(count * sizeof(*entries)),
	      "pagemap");
	for (size_t i = 0; i < count; i++)
		present += !!(entries[i] & IS_PRESENT);
	return present * PAGE;
}

static void tell(void)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	FILE *sizes = fopen("/proc/self/statm", "r");
	size_t total;

	for (size_t i = 0; i < region_count; i++)
		printf("%s %zu\n", regions[i].name, resident_in(pagemap, &regions[i]));
	/* NOLINTNEXTLINE(cert-err34-c): the kernel has written the numbers. */
	check(fscanf(sizes, "%*u %zu", &total) == 1, "statm");
	printf("pid %d\ntotal %zu\n", getpid(), total * PAGE);
	fflush(stdout);
	fclose(sizes);
	close(pagemap);
}

static void await_line(void)
{
	for (char byte = 0; byte != '\n';)
		if (read(STDIN_FILENO, &byte, 1) != 1)
			exit(0);
}

static void die(void)
{
	raise(SIGKILL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = { { "everything", everything }, { "kept", kept },
		      { "shared", shared },	    { "copied", copied },
		      { "scattered", scattered },   { "collapsed", collapsed },
		      { "halve", halve_last },	    { "fork", in_child },
		      { "exec", replace },	    { "tell", tell },
		      { "wait", await_line },	    { "die", die } };

	/* Its first malloc() would move the break in the middle of a step. */
	free(strdup(argv[0]));
	for (int i = 1; i < argc; i++) {
		later_steps = argv + i + 1;
		for (size_t step = 0; step < sizeof(steps) / sizeof(*steps); step++)
			if (strcmp(argv[i], steps[step].name) == 0)
				steps[step].run();
	}
	return 0;
}
