#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "symbolize/sandbox/sandbox.h"
#include "tests/support/unit.h"

/* The sanitizers have reserved terabytes already. */
static uint64_t data_size(void)
{
	_cleanup_(vector_freep) struct buffer status = {};

	io_read_file("/proc/self/status", 64 * KIB, &status);
	return strtoull(strstr(buffer_string(&status), "VmData:") + strlen("VmData:"), NULL, 10) *
	       KIB;
}

/* It reports what each call gave, and waits to be looked at. */
static _Noreturn void confined_run(int socket)
{
	int errors[5] = { sandbox_enter(sandbox_filter_create(), data_size() + 64 * MIB) };

	errors[1] = open("/dev/null", O_RDONLY) < 0 ? errno : 0;
	errors[2] = syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0) < 0 ? errno : 0;
	errors[3] = kill(getpid(), 0) < 0 ? errno : 0;
	errors[4] = mmap(NULL, 128 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
				    MAP_FAILED ?
			    errno :
			    0;
	io_write_all(socket, errors, sizeof(errors));
	io_read_all(socket, errors, 1);
	for (;;)
		syscall(SYS_exit_group, 0);
}

TEST(a_confined_process_can_only_compute)
{
	_cleanup_(vector_freep) struct buffer status = {};
	_cleanup_(freep) char *path = NULL;
	int pair[2], errors[5];
	pid_t child;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	child = fork();
	if (child == 0)
		confined_run(pair[1]);
	close(pair[1]);
	assert_int_equal(io_read_all(pair[0], errors, sizeof(errors)), 0);
	path = xasprintf("/proc/%d/status", child);
	io_read_file(path, 64 * KIB, &status);
	io_write_all(pair[0], "", 1);
	waitpid(child, NULL, 0);

	assert_memory_equal(errors, ((int[]){ 0, EPERM, EPERM, EPERM, ENOMEM }), sizeof(errors));
	assert_null(strstr(buffer_string(&status), "Uid:\t0\t"));
	assert_non_null(strstr(buffer_string(&status), "CapPrm:\t0000000000000000"));
	assert_non_null(strstr(buffer_string(&status), "NoNewPrivs:\t1"));
}

RUN_TESTS(T(a_confined_process_can_only_compute))
