/* Wraps prctl() and syscall(), by which a program installs a seccomp filter. */
#include "preload/seccomp.h"

#include <errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "preload/next.h"
#include "preload/system.h"

#define HIGHEST_ERRNO 4095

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

/*
 * A filter survives exec, so the library leaves LD_PRELOAD too. The variable is changed in place,
 * since other threads may be reading it.
 */
static void library_disable(void)
{
	char *list = getenv("LD_PRELOAD"), *name = list ? strstr(list, HEAP_LIBRARY) : NULL;

	for (char *at = name ? name + strlen(HEAP_LIBRARY) : list;
	     at > list && at[-1] != ' ' && at[-1] != ':';)
		*--at = ' ';
	sampler_disable(HEAP_SANDBOXED);
}

/*
 * An unprivileged program must set no_new_privs before it installs a filter, which it may then do
 * by a system call of its own. A launcher does so without a filter too, so its children keep the
 * library.
 */
static void prctl_watch(long option, long second, long third)
{
	if (prctl_installs(option, second, third))
		library_disable();
	else if ((int)option == PR_SET_NO_NEW_PRIVS && second == 1)
		sampler_disable(HEAP_SANDBOXED);
}

static long result_of(long result)
{
	if ((unsigned long)result < -(unsigned long)HIGHEST_ERRNO)
		return result;
	errno = (int)-result;
	return -1;
}

/* jemalloc calls these as it starts, under a lock, and dlsym() may allocate. */
int prctl(int option, long second, long third, long fourth, long fifth)
{
	prctl_watch(option, second, third);
	if (next_optional.prctl)
		return NEXT(prctl)(option, second, third, fourth, fifth);
	return (int)result_of(system_call(SYS_prctl, option, second, third, fourth, fifth, 0));
}

long syscall(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
	if (number == SYS_prctl)
		prctl_watch(first, second, third);
	else if (number == SYS_seccomp && seccomp_installs(first, second, third))
		library_disable();
	if (next_optional.syscall)
		return NEXT(syscall)(number, first, second, third, fourth, fifth, sixth);
	return result_of(system_call(number, first, second, third, fourth, fifth, sixth));
}

DEFINE_ALIAS(prctl)
DEFINE_ALIAS(syscall)

void seccomp_wrap(struct rebindings *rebindings)
{
	rebindings_add(rebindings,
		       (struct rebinding){ .original = NEXT(prctl), .wrapper = prctl_wrapper });
	rebindings_add(rebindings,
		       (struct rebinding){ .original = NEXT(syscall), .wrapper = syscall_wrapper });
}
