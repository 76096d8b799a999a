/*
 * The functions that lsprofd and Debian's archives call, and that glibc 2.17 lacks. Only the
 * portable program has this file, and it calls these under a new glibc too.
 */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define JOIN_POLL_NANOSECONDS 1000000

ssize_t getrandom(void *buffer, size_t size, unsigned int flags)
{
	return syscall(SYS_getrandom, buffer, size, flags);
}

pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

int memfd_create(const char *name, unsigned int flags)
{
	return (int)syscall(SYS_memfd_create, name, flags);
}

int statx(int folder, const char *path, int flags, unsigned int mask, struct statx *ret)
{
	return (int)syscall(SYS_statx, folder, path, flags, mask, ret);
}

/* The two are one function where offsets have 64 bits. */
int fcntl64(int fd, int command, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, command);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	return fcntl(fd, command, argument);
}

/* A container's seccomp profile may refuse close_range. This runs after fork(), so cannot allocate.
 */
void closefrom(int lowest)
{
	_Alignas(struct dirent64) char entries[1024];
	long size;
	int folder;

	if (syscall(SYS_close_range, lowest, ~0U, 0) == 0)
		return;
	/* That frees a descriptor, should all be taken. */
	close(lowest);
	folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	while ((size = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			int fd = (int)strtol(entry->d_name, NULL, 10);

			if (*entry->d_name != '.' && fd >= lowest && fd != folder)
				close(fd);
			at += entry->d_reclen;
		}
	}
	/* A child must not go on with its parent's descriptors. */
	if (size < 0)
		abort();
	close(folder);
}

void *reallocarray(void *block, size_t count, size_t size)
{
	if (__builtin_mul_overflow(count, size, &size)) {
		errno = ENOMEM;
		return NULL;
	}
	return realloc(block, size);
}

/* _FORTIFY_SOURCE makes this of explicit_bzero(). */
void __explicit_bzero_chk(void *memory, size_t size, size_t room)
{
	if (size > room)
		abort();
	memset(memory, 0, size);
	__asm__ volatile("" : : "r"(memory) : "memory");
}

/* strerror_r() uses the buffer only for an unknown number, and lsprofd never sets a locale. */
const char *strerrordesc_np(int number)
{
	char unknown[32];
	const char *text = strerror_r(number, unknown, sizeof(unknown));

	return text == unknown ? NULL : text;
}

const char *sigabbrev_np(int number)
{
#define NAME(name) [SIG##name] = #name
	static const char *const names[NSIG] = {
		NAME(HUP),  NAME(INT),	  NAME(QUIT), NAME(ILL),    NAME(TRAP), NAME(ABRT),
		NAME(BUS),  NAME(FPE),	  NAME(KILL), NAME(USR1),   NAME(SEGV), NAME(USR2),
		NAME(PIPE), NAME(ALRM),	  NAME(TERM), NAME(STKFLT), NAME(CHLD), NAME(CONT),
		NAME(STOP), NAME(TSTP),	  NAME(TTIN), NAME(TTOU),   NAME(URG),	NAME(XCPU),
		NAME(XFSZ), NAME(VTALRM), NAME(PROF), NAME(WINCH),  NAME(POLL), NAME(PWR),
		NAME(SYS),
	};

	return number >= 0 && number < NSIG ? names[number] : NULL;
}

/* The timed join of glibc 2.17 goes by the wall clock, which may step. Only a shutdown waits here.
 */
int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
			 const struct timespec *deadline)
{
	struct timespec now;
	int err;

	while ((err = pthread_tryjoin_np(thread, result)) == EBUSY) {
		clock_gettime(clock, &now);
		if (now.tv_sec > deadline->tv_sec ||
		    (now.tv_sec == deadline->tv_sec && now.tv_nsec >= deadline->tv_nsec))
			return ETIMEDOUT;
		nanosleep(&(struct timespec){ .tv_nsec = JOIN_POLL_NANOSECONDS }, NULL);
	}
	return err;
}
