/*
 * bpf_programs SECONDS [wait]: loads a BPF program, runs it in its own thread and unloads it; and
 * then another, which is likely to take its place. They are attached to nothing.
 */
#include <linux/bpf.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "burn.h"

#define LENGTH 3000

static int program_load(const char *name)
{
	static struct bpf_insn code[LENGTH];
	union bpf_attr request = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				   .insn_cnt = LENGTH,
				   .insns = (unsigned long)code,
				   .license = (unsigned long)"MIT" };
	int fd;

	for (int i = 0; i < LENGTH; i++)
		code[i] =
			(struct bpf_insn){ BPF_ALU64 | BPF_K | (i ? BPF_DIV : BPF_MOV), .imm = 3 };
	code[LENGTH - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);
	fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
	CHECK(fd >= 0);
	return fd;
}

ALWAYS_INLINE void program_run(int fd, double seconds)
{
	char packet[64] = "";
	union bpf_attr request = { .test = { .prog_fd = fd,
					     .data_size_in = sizeof(packet),
					     .data_in = (unsigned long)packet,
					     .repeat = 1000 } };

	FOR_CPU_SECONDS(seconds)
		CHECK(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)) == 0);
	close(fd);
}

FRAME void run_early(int fd, double seconds)
{
	program_run(fd, seconds);
	KEEP_FRAME();
}

FRAME void run_late(int fd, double seconds)
{
	program_run(fd, seconds);
	KEEP_FRAME();
}

int main(int count, char **arguments)
{
	double seconds = count > 1 ? strtod(arguments[1], NULL) : 1;
	int fd;

	/* Before Linux 5.11, all of the user's programs and maps count as locked memory. */
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	fd = program_load("early");
	if (count > 2)
		CHECK(puts("loaded") >= 0 && fflush(stdout) == 0 && getchar() != EOF);
	run_early(fd, seconds);
	usleep(300000);
	run_late(program_load("late"), seconds);
	return 0;
}
