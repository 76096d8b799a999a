/* Takes the sandbox's place in the sanitized build: the sanitizers need memory and system calls. */
#include "symbolize/sandbox/sandbox.h"

scmp_filter_ctx sandbox_filter_create(void)
{
	static scmp_filter_ctx filter;

	filter = seccomp_init(SCMP_ACT_ALLOW);
	return filter;
}

int sandbox_enter(scmp_filter_ctx filter, uint64_t memory_limit)
{
	(void)filter;
	(void)memory_limit;
	return 0;
}
