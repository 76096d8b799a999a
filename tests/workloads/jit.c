/*
 * A runtime that leaves its perf map to the test. It gets a /tmp of its own, prints the address
 * and size of its generated code, and then answers each line of input with "done":
 *   first SECONDS, second SECONDS   run the code under a function of that name
 *   map PATH                        map a jitdump file
 *   user ID                         become that user
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "burn.h"

extern char jit_template[], jit_template_end[];

FRAME void callback(void)
{
	KEEP_FRAME();
}

#define PHASE(name)                                                                \
	FRAME void name(char *code, double seconds)                                \
	{                                                                          \
		FOR_CPU_SECONDS(seconds)                                           \
			((void (*)(long, void (*)(void)))code)(4000000, callback); \
	}

PHASE(first)
PHASE(second)

int main(void)
{
	size_t size = jit_template_end - jit_template;
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char command[16], value[256];

	CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	CHECK(mount("none", "/tmp", "tmpfs", 0, NULL) == 0);
	memcpy(code, jit_template, size);
	__builtin___clear_cache(code, code + size);
	printf("%p %#zx\n", (void *)code, size);
	while (fflush(stdout) == 0 && scanf("%15s %255s", command, value) == 2) {
		if (strcmp(command, "map") == 0)
			CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE,
				   open(value, O_RDONLY), 0) != MAP_FAILED);
		else if (strcmp(command, "user") == 0)
			CHECK(setuid(strtoul(value, NULL, 10)) == 0);
		else
			(strcmp(command, "first") == 0 ? first : second)(code, strtod(value, NULL));
		puts("done");
	}
	return 0;
}
