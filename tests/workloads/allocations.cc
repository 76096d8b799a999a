/*
 * Allocates, frees and leaks in known ways. For each function it prints the bytes and the objects
 * that it has allocated, and the bytes that it has left.
 *
 * Usage: allocations WAY...
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

#include "../../preload/system.h"

#define WAY extern "C" __attribute__((noinline, used)) void

namespace
{
constexpr size_t MIB = 1 << 20;
void *volatile kept;
void *blocks[16384];

struct tally {
	const char *name;
	size_t bytes = 0, objects = 0, left = 0;

	/* Nothing is written to it, so most of a leak takes no memory. */
	void *note(void *block, size_t size, bool leaks)
	{
		if (!block)
			abort();
		bytes += size;
		objects++;
		left += leaks ? size : 0;
		return kept = block;
	}

	~tally()
	{
		printf("%s %zu %zu %zu\n", name, bytes, objects, left);
		fflush(stdout);
	}
};

struct alignas(256) wide {
	char bytes[16384];
};

void turn_await()
{
	if (getchar() == EOF)
		exit(0);
}

enum class route {
	libc,
	raw,
	raw_after_libc
};

/* The filter gives @action to each system call of @number that has all of @bits in its third
 * argument. */
void filter_install(route by, unsigned int number, unsigned int bits, unsigned int action)
{
	sock_filter rules[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
				BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
				BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
				BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
				BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
				BPF_STMT(BPF_RET | BPF_K, action),
				BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };
	sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (by == route::raw_after_libc ?
		    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) :
		    system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0))
		abort();
	if (by == route::libc ?
		    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) :
		    system_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0, 0, 0))
		abort();
}
} // namespace

WAY small_churn()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 4000000; i++)
		free(sum.note(malloc(16 + i % 200), 16 + i % 200, false));
}

/* The two sizes add up to a divisor of the interval, which a fixed stride would always cut alike.
 */
WAY every_other()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 16384; i++) {
		free(sum.note(malloc(16384), 16384, false));
		sum.note(malloc(49152), 49152, true);
	}
}

WAY large_blocks()
{
	tally sum{ __func__ };

	sum.note(malloc(3 * MIB + 1), 3 * MIB + 1, true);
	sum.note(calloc(600, 1000), 600000, true);
	free(sum.note(malloc(7 * MIB), 7 * MIB, false));
}

WAY growing()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 2000; i++) {
		void *block = nullptr;

		for (size_t size = 2000; size <= 64000; size *= 2)
			block = sum.note(realloc(block, size), size, size == 64000);
	}
}

WAY failing()
{
	tally sum{ __func__ };
	void *block = sum.note(malloc(MIB), MIB, true);
	volatile size_t huge = 1UL << 60;

	if (realloc(block, huge) || malloc(huge) || calloc(huge, huge) || errno != ENOMEM ||
	    reallocarray(nullptr, huge, huge) || (kept = new (std::nothrow) char[huge]))
		abort();
	try {
		kept = new char[huge];
		abort();
	} catch (const std::bad_alloc &) {
		/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI) */
		kept = realloc(sum.note(malloc(2 * MIB), 2 * MIB, false), 0);
	}
}

WAY aligned()
{
	tally sum{ __func__ };
	void *block = nullptr;

	for (size_t i = 0; i < 2000; i++) {
		sum.note(posix_memalign(&block, 64, 20000) ? nullptr : block, 20000, true);
		sum.note(aligned_alloc(64, 20480), 20480, true);
		free(sum.note(memalign(128, 20000), 20000, false));
		free(sum.note(valloc(20000), 20000, false));
	}
}

WAY with_new()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 4000; i++) {
		sum.note(operator new(20000), 20000, true);
		sum.note(new (std::nothrow) char[10000], 10000, true);
		delete[] static_cast<char *>(sum.note(new char[30000], 30000, false));
		delete static_cast<wide *>(sum.note(new wide, sizeof(wide), false));
	}
}

/* Without jemalloc it allocates nothing. */
WAY with_mallocx()
{
	auto mallocx = (void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx");
	auto rallocx = (void *(*)(void *, size_t, int))dlsym(RTLD_DEFAULT, "rallocx");
	auto sdallocx = (void (*)(void *, size_t, int))dlsym(RTLD_DEFAULT, "sdallocx");
	tally sum{ __func__ };

	for (size_t i = 0; mallocx && i < 4000; i++) {
		sdallocx(sum.note(malloc(30000), 30000, false), 30000, 0);
		sum.note(rallocx(sum.note(mallocx(10000, 0), 10000, false), 20000, 0), 20000, true);
	}
}

WAY handed_over()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 16384; i++)
		blocks[i] = sum.note(malloc(20000), 20000, i % 2);
	std::thread([] {
		for (size_t i = 0; i < 16384; i += 2)
			free(blocks[i]);
	}).join();
}

WAY in_child()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 8192; i++) {
		free(blocks[i]);
		sum.note(malloc(10000), 10000, true);
	}
}

/* The child frees its copy of what the parent keeps, and ends by exec. */
WAY forking()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 8192; i++)
		blocks[i] = sum.note(malloc(20000), 20000, true);
	if (fork() == 0) {
		in_child();
		execl("/bin/sh", "sh", "-c", "", nullptr);
		_exit(1);
	}
	wait(nullptr);
}

WAY early()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 100; i++)
		blocks[i] = sum.note(malloc(MIB), MIB, true);
}

WAY late()
{
	tally sum{ __func__ };

	for (size_t i = 100; i < 140; i++)
		blocks[i] = sum.note(malloc(MIB), MIB, true);
}

WAY halving()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 140; i += 2)
		free(blocks[i]);
}

WAY multitude()
{
	tally sum{ __func__ };

	for (size_t i = 0; i < 20000; i++) {
		sum.note(malloc(4096), 4096, true);
		if (i % 100 == 0)
			usleep(4000);
	}
}

WAY storm()
{
	tally sum{ __func__ };
	void *block = nullptr;

	for (size_t size = MIB; size < 3 * MIB; size++)
		block = sum.note(realloc(block, size), size, false);
	free(block);
}

/* What any program can send, without the library. */
WAY lies()
{
	long notice[] = { 0, 1L << 42, 1L << 42, 0, 0 };

	for (size_t i = 0; i < 1000; i++)
		syscall(SYS_wait4, 0x7f6c7300, 0, WNOHANG, notice);
}

WAY launch()
{
	execl("/bin/sh", "sh", "-c", "echo launched", nullptr);
}

WAY again()
{
	execl("/proc/self/exe", "allocations", "early", nullptr);
}

WAY sandbox()
{
	filter_install(route::libc, SYS_wait4, 0, SECCOMP_RET_KILL_PROCESS);
}

WAY raw_sandbox()
{
	filter_install(route::raw, SYS_wait4, 0, SECCOMP_RET_KILL_PROCESS);
}

WAY raw_clock_sandbox()
{
	filter_install(route::raw, SYS_clock_gettime, 0, SECCOMP_RET_KILL_PROCESS);
}

/* A death by a filter that is the program's own doing. */
WAY forbidden_call()
{
	filter_install(route::raw, SYS_getppid, 0, SECCOMP_RET_KILL_PROCESS);
	free(kept = malloc(MIB));
	getppid();
}

WAY half_raw_sandbox()
{
	filter_install(route::raw_after_libc, SYS_wait4, 0, SECCOMP_RET_KILL_PROCESS);
}

WAY refusing_sandbox()
{
	filter_install(route::raw, SYS_wait4, 0, SECCOMP_RET_ERRNO | EPERM);
}

/* As systemd's MemoryDenyWriteExecute does. */
WAY hardening()
{
	filter_install(route::raw, SYS_mprotect, PROT_EXEC, SECCOMP_RET_ERRNO | EPERM);
}

/* 64 MiB that are resident, and that no allocator knows of. */
WAY mapping()
{
	kept = mmap(nullptr, 64 * MIB, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

/* glibc's checking allocator gives exactly the size that was asked for. */
WAY exact_sizes()
{
	if (malloc_usable_size(kept = malloc(5)) != 5 ||
	    malloc_usable_size(kept = aligned_alloc(64, 64)) != 64)
		abort();
}

WAY naming()
{
	prctl(PR_GET_DUMPABLE);
}

WAY dying()
{
	raise(SIGKILL);
}

int main(int count, char **arguments)
{
	for (int i = 1; i < count; i++) {
		auto way = (void (*)())dlsym(RTLD_DEFAULT, arguments[i]);

		if (strcmp(arguments[i], "turn") == 0)
			turn_await();
		else if (way)
			way();
		else
			return 2;
	}
	return 0;
}
