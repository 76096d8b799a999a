/*
 * A program that filters its own system calls may be killed for one of this library's. So the two
 * functions by which a filter is installed pass through here first.
 */
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "preload/next.h"

/* Both are variadic in libc, and take their arguments in the same places as these. */
EXPORTED int prctl(int option, long second, long third, long fourth, long fifth);
EXPORTED long syscall(long number, long first, long second, long third, long fourth, long fifth,
		      long sixth);

/* Libraries probe for features by calls that cannot succeed. */
static bool prctl_installs(long option, long mode, long filter)
{
	return (int)option == PR_SET_SECCOMP && ((int)mode == SECCOMP_MODE_STRICT || filter);
}

static bool seccomp_installs(unsigned int operation, unsigned int flags, long filter)
{
	return operation == SECCOMP_SET_MODE_STRICT ?
		       !flags :
		       operation == SECCOMP_SET_MODE_FILTER && filter;
}

int prctl(int option, long second, long third, long fourth, long fifth)
{
	if (prctl_installs(option, second, third))
		sampler_fall_silent();
	return NEXT(prctl)(option, second, third, fourth, fifth);
}

long syscall(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
	if ((number == SYS_prctl && prctl_installs(first, second, third)) ||
	    (number == SYS_seccomp && seccomp_installs(first, second, third)))
		sampler_fall_silent();
	return NEXT(syscall)(number, first, second, third, fourth, fifth, sixth);
}
