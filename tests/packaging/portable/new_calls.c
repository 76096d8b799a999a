/* Prints what the functions of packaging/dist/old_glibc.c return, whoever defines them. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "../../workloads/burn.h"

/* More than one read of /proc/self/fd lists. */
#define DESCRIPTORS 300

static void *byte_await(void *fd)
{
	char byte;

	CHECK(read(*(int *)fd, &byte, 1) == 1);
	return fd;
}

static void joins_print(void)
{
	struct timespec deadline, now;
	pthread_t thread;
	void *result = NULL;
	int ends[2];

	CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, byte_await, ends) == 0);
	clock_gettime(CLOCK_MONOTONIC, &now);
	deadline = (struct timespec){ .tv_sec = now.tv_sec + 1 };
	printf("late join: %d\n", pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline));
	CHECK(seconds_on(CLOCK_MONOTONIC) >= deadline.tv_sec && write(ends[1], "", 1) == 1);
	deadline.tv_sec += 60;
	printf("join: %d\n", pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC, &deadline));
	CHECK(result == ends);
}

static void closing_print(void)
{
	for (int fd = 3; fd < DESCRIPTORS; fd++)
		CHECK(dup2(STDOUT_FILENO, fd) == fd);
	closefrom(5);
	printf("open from 3:");
	for (int fd = 3; fd <= DESCRIPTORS; fd++)
		if (fcntl64(fd, F_GETFD) >= 0)
			printf(" %d", fd);
	printf("\n");
}

int main(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int fd = memfd_create("calls", MFD_CLOEXEC);
	volatile size_t huge = SIZE_MAX / 2 + 2, part = 3;
	char secret[] = "secret", random[16];
	struct statx status;

	for (int number = -1; number < 200; number++)
		printf("%d: %s, %s\n", number, strerrordesc_np(number) ?: "-",
		       sigabbrev_np(number) ?: "-");
	CHECK(write(fd, "four", 4) == 4 && statx(fd, "", AT_EMPTY_PATH, STATX_SIZE, &status) == 0);
	printf("size %llu, flags %d\n", status.stx_size, fcntl64(fd, F_GETFD));
	printf("copy %d\n", fcntl64(fd, F_DUPFD, 77));
	printf("random %zd, first thread %d\n", getrandom(random, sizeof(random), 0),
	       gettid() == getpid());
	CHECK(!reallocarray(NULL, huge, 2) && errno == ENOMEM);
	explicit_bzero(secret, part);
	printf("wiped '%s', left '%s'\n", secret + 2, secret + 3);
	joins_print();

	closing_print();
	CHECK(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(close_range), 0) == 0);
	CHECK(seccomp_load(filter) == 0);
	closing_print();
	return 0;
}
