/*
 * remap MODE SECONDS: main -> MODE -> run -> outer -> inner. The last two are in pages that other
 * memory takes the place of. The thread is named "copy" while that holds the file's code, and
 * "generated" while it holds any other. It exits at the end of its input.
 */
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "burn.h"

#define PAGE 4096UL
#define HOT_SIZE (2 * PAGE)
#define HOT __attribute__((section("hot"), aligned(PAGE)))
#define CODE (PROT_READ | PROT_EXEC)
#define DATA (PROT_READ | PROT_WRITE)

extern char __start_hot[], jit_template[], jit_template_end[];

static char original[HOT_SIZE];

HOT FRAME void inner(unsigned long count)
{
	while (count--)
		KEEP_FRAME();
}

HOT FRAME void outer(unsigned long count)
{
	inner(count);
	KEEP_FRAME();
}

/* Keeps other code out of the second page. */
HOT FRAME void last(void)
{
}

FRAME void run(double seconds)
{
	FOR_CPU_SECONDS(seconds)
		outer(300000);
}

FRAME void nothing(void)
{
}

static void hot_replace(int protection)
{
	CHECK(mmap(__start_hot, HOT_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0) == __start_hot);
}

static void hot_fill(const char *code, size_t size, int protection, const char *name)
{
	memcpy(__start_hot, code, size);
	__builtin___clear_cache(__start_hot, __start_hot + size);
	CHECK(!protection || mprotect(__start_hot, HOT_SIZE, protection) == 0);
	prctl(PR_SET_NAME, name);
}

static void generated_run(double seconds, int protection)
{
	void (*volatile function)(unsigned long, void (*)(void)) = (void *)__start_hot;

	hot_fill(jit_template, jit_template_end - jit_template, protection, "generated");
	FOR_CPU_SECONDS(seconds)
		function(300000, nothing);
}

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

FRAME void anonymous(double seconds, char **arguments)
{
	(void)arguments;
	hot_replace(DATA);
	hot_fill(original, HOT_SIZE, CODE, "copy");
	ready();
	run(seconds);
	KEEP_FRAME();
}

/* The profiler knows the file's mapping by then, and the memory is executable from the start. */
FRAME void late(double seconds, char **arguments)
{
	(void)arguments;
	run(seconds / 2);
	hot_replace(DATA | PROT_EXEC);
	hot_fill(original, HOT_SIZE, CODE, "copy");
	run(seconds);
	KEEP_FRAME();
}

FRAME void memory_file(double seconds, char **arguments)
{
	int fd = memfd_create("text", 0);

	(void)arguments;
	CHECK(write(fd, original, HOT_SIZE) == HOT_SIZE);
	CHECK(mmap(__start_hot, HOT_SIZE, CODE, MAP_PRIVATE | MAP_FIXED, fd, 0) == __start_hot);
	prctl(PR_SET_NAME, "copy");
	ready();
	run(seconds);
	KEEP_FRAME();
}

static int text_move(struct dl_phdr_info *program, size_t size, void *context)
{
	(void)context;
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *text = &program->dlpi_phdr[i];
		char *start = (char *)((program->dlpi_addr + text->p_vaddr) & -PAGE), *copy;

		if (text->p_type != PT_LOAD || !(text->p_flags & PF_X))
			continue;
		size = (text->p_vaddr % PAGE + text->p_memsz + PAGE - 1) & -PAGE;
		copy = mmap(NULL, size, DATA, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy + text->p_vaddr % PAGE, start + text->p_vaddr % PAGE, text->p_memsz);
		CHECK(mprotect(copy, size, CODE) == 0);
		CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
	}
	return 1;
}

/* No executable mapping of the file is left. */
FRAME void all_text(double seconds, char **arguments)
{
	(void)arguments;
	dl_iterate_phdr(text_move, NULL);
	prctl(PR_SET_NAME, "copy");
	ready();
	run(seconds);
	KEEP_FRAME();
}

FRAME void generated(double seconds, char **arguments)
{
	(void)arguments;
	hot_replace(DATA);
	ready();
	generated_run(seconds, CODE);
}

/* The only record is of the memory's first address. */
FRAME void moved(double seconds, char **arguments)
{
	void (*volatile function)(unsigned long, void (*)(void)) = (void *)__start_hot;
	char *memory = mmap(NULL, HOT_SIZE, DATA, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)arguments;
	run(0.05);
	memcpy(memory, jit_template, jit_template_end - jit_template);
	__builtin___clear_cache(memory, memory + HOT_SIZE);
	CHECK(mprotect(memory, HOT_SIZE, CODE) == 0);
	CHECK(mremap(memory, HOT_SIZE, HOT_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, __start_hot) ==
	      __start_hot);
	FOR_CPU_SECONDS(0.8)
		function(300000, nothing);
	prctl(PR_SET_NAME, "generated");
	FOR_CPU_SECONDS(seconds)
		function(300000, nothing);
}

FRAME void unused(double seconds, char **arguments)
{
	(void)arguments;
	CHECK(mmap(NULL, PAGE, CODE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	run(seconds);
	KEEP_FRAME();
}

/* It takes a number of turns, in each of which both kinds of code run. */
FRAME void turns(double seconds, char **arguments)
{
	for (long left = strtol(arguments[0], NULL, 10); left; left--) {
		hot_replace(DATA);
		hot_fill(original, HOT_SIZE, CODE, "copy");
		run(seconds);
		CHECK(mprotect(__start_hot, HOT_SIZE, DATA) == 0);
		generated_run(seconds, CODE);
	}
}

/* No record tells of the change. */
FRAME void overwritten(double seconds, char **arguments)
{
	(void)arguments;
	hot_replace(DATA | PROT_EXEC);
	hot_fill(original, HOT_SIZE, 0, "copy");
	run(seconds);
	generated_run(seconds, 0);
}

#define MODE(name)          \
	{                   \
#name, name \
	}

int main(int count, char **arguments)
{
	static const struct mode modes[] = { MODE(anonymous),	MODE(late),
					     MODE(memory_file), MODE(all_text),
					     MODE(generated),	MODE(turns),
					     MODE(overwritten), MODE(moved),
					     MODE(unused),	{} };

	memcpy(original, __start_hot, HOT_SIZE);
	if (mode_run(modes, count, arguments))
		return 2;
	puts("done");
	fflush(stdout);
	getchar();
	return 0;
}
