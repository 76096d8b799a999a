/*
 * A runtime that floods perf's records by flipping the protection of its generated code. It
 * answers each line of input with "done":
 *   flip COUNT        make the code writable and executable again, so many times
 *   native SECONDS    run its own code
 *   generated SECONDS run its own code, called by the generated code
 *   load PATH         load a library in the place of the last one
 *   library SECONDS   run that library
 *   exec PATH         become that program, which answers
 *   exit STATUS       exit without an answer
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include "burn.h"

#ifndef LEAF
#define LEAF leaf
#endif

#define CODE_SIZE 4096

/* It makes a frame record, and calls its argument. */
#ifdef __x86_64__
/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const unsigned char template[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const unsigned int template[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd,
					 0xd65f03c0 };
#endif

static double seconds;

FRAME void LEAF(void)
{
	burn(seconds);
}

FRAME void native(void)
{
	LEAF();
	KEEP_FRAME();
}

FRAME void generated(char *code)
{
	((void (*)(void (*)(void)))code)(LEAF);
	KEEP_FRAME();
}

FRAME void library(void *handle)
{
	((void (*)(double))dlsym(handle, "library_run"))(seconds);
	KEEP_FRAME();
}

FRAME void flip(char *code, long count)
{
	for (; count; count--) {
		CHECK(mprotect(code, CODE_SIZE, PROT_READ | PROT_WRITE) == 0);
		CHECK(mprotect(code, CODE_SIZE, PROT_READ | PROT_EXEC) == 0);
	}
}

static void *load(void *last, const char *path)
{
	void *handle;

	CHECK(!last || dlclose(last) == 0);
	handle = dlopen(path, RTLD_NOW);
	CHECK(handle);
	return handle;
}

int main(void)
{
	char *code =
		mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char command[16], value[4096];
	void *handle = NULL;

	CHECK(code != MAP_FAILED);
	memcpy(code, template, sizeof(template));
	__builtin___clear_cache(code, code + CODE_SIZE);
	flip(code, 1);
	while (puts("done") >= 0 && fflush(stdout) == 0 &&
	       scanf("%15s %4095s", command, value) == 2) {
		seconds = strtod(value, NULL);
		if (strcmp(command, "flip") == 0)
			flip(code, strtol(value, NULL, 10));
		else if (strcmp(command, "native") == 0)
			native();
		else if (strcmp(command, "generated") == 0)
			generated(code);
		else if (strcmp(command, "load") == 0)
			handle = load(handle, value);
		else if (strcmp(command, "library") == 0)
			library(handle);
		else if (strcmp(command, "exec") == 0)
			CHECK(execl(value, value, NULL) == 0);
		else
			return (int)strtol(value, NULL, 10);
	}
	return 0;
}
