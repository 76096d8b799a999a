/* Things that processes do to their threads, names and mappings. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "burn.h"

typedef void library_function(double seconds);

FRAME void leaf(double seconds)
{
	burn(seconds);
}

static void say(long number)
{
	printf("%ld\n", number);
	fflush(stdout);
}

static void line_await(void)
{
	char byte;

	CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

FRAME void *worker(void *seconds)
{
	prctl(PR_SET_NAME, "worker");
	say(gettid());
	leaf(*(double *)seconds);
	return NULL;
}

static void worker_start(double seconds)
{
	static double shared;
	pthread_t thread;

	shared = seconds;
	CHECK(pthread_create(&thread, NULL, worker, &shared) == 0);
}

FRAME void two_threads(double seconds, char **arguments)
{
	(void)arguments;
	worker_start(seconds);
	leaf(seconds);
	KEEP_FRAME();
}

FRAME void main_exits(double seconds, char **arguments)
{
	(void)arguments;
	worker_start(seconds);
	pthread_exit(NULL);
}

FRAME void forked_child(double seconds)
{
	leaf(seconds);
	_exit(0);
}

/* One after the other, so many children each run for that long. */
FRAME void forks(double seconds, char **arguments)
{
	for (long count = strtol(arguments[0], NULL, 10); count; count--) {
		if (fork() == 0)
			forked_child(seconds);
		wait(NULL);
	}
}

FRAME void renamed(double seconds, char **arguments)
{
	prctl(PR_SET_NAME, arguments[0]);
	leaf(seconds);
	KEEP_FRAME();
}

static library_function *library_open(const char *path, void **handle)
{
	*handle = dlopen(path, RTLD_NOW);
	CHECK(*handle);
	return (library_function *)dlsym(*handle, "library_run");
}

FRAME void use_first(library_function *run, double seconds)
{
	run(seconds);
	KEEP_FRAME();
}

FRAME void use_second(library_function *run, double seconds)
{
	run(seconds + 1e-9);
	KEEP_FRAME();
}

/* Takes turns with two libraries, and prints where each was. */
FRAME void swap_libraries(double seconds, char **arguments)
{
	for (long turn = 0; turn < strtol(arguments[2], NULL, 10); turn++) {
		void *handle;
		library_function *run = library_open(arguments[turn % 2], &handle);

		say((long)run & ~4095L);
		(turn % 2 ? use_second : use_first)(run, seconds);
		dlclose(handle);
	}
}

/* Runs one library until a line comes, and then another in its place. It says when each is there.
 */
FRAME void swap_on_demand(double seconds, char **arguments)
{
	void *handle;
	library_function *run = library_open(arguments[0], &handle);

	say(0);
	while (!poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0))
		use_first(run, seconds);
	dlclose(handle);
	run = library_open(arguments[1], &handle);
	say(0);
	for (;;)
		use_second(run, seconds);
}

/* Waits for a line between loading a library and running it. */
FRAME void hold_library(double seconds, char **arguments)
{
	void *handle;
	library_function *run = library_open(arguments[0], &handle);

	say(0);
	line_await();
	use_first(run, seconds);
	KEEP_FRAME();
}

/* At a line it loads and runs a library, and prints where that is. At the next it unloads it. */
FRAME void reload_library(double seconds, char **arguments)
{
	for (int turn = 0; turn < 2; turn++) {
		library_function *run;
		void *handle;

		line_await();
		run = library_open(arguments[0], &handle);
		(turn ? use_second : use_first)(run, seconds);
		say((long)run);
		line_await();
		dlclose(handle);
		say(0);
	}
}

FRAME void from_memory(double seconds, char **arguments)
{
	int file = open(arguments[0], O_RDONLY), memory = memfd_create("program", 0);

	(void)seconds;
	while (sendfile(memory, file, NULL, 1 << 20) > 0)
		;
	CHECK(fexecve(memory, arguments, environ) == 0);
}

/* Alternate protections keep the kernel from merging them. */
FRAME void many_mappings(double seconds, char **arguments)
{
	int self = open("/proc/self/exe", O_RDONLY);

	for (long count = strtol(arguments[0], NULL, 10); count; count--)
		CHECK(mmap(NULL, 4096, PROT_READ | (count % 2 ? PROT_EXEC : 0), MAP_PRIVATE, self,
			   0) != MAP_FAILED);
	say(0);
	leaf(seconds);
	KEEP_FRAME();
}

/* Runs the programs PREFIX0, PREFIX1 and so on in turn, so many in all. */
FRAME void run_many(double seconds, char **arguments)
{
	long programs = strtol(arguments[1], NULL, 10), runs = strtol(arguments[2], NULL, 10);

	(void)seconds;
	for (long run = 0; run < runs; run++) {
		char path[4096];

		snprintf(path, sizeof(path), "%s%ld", arguments[0], run % programs);
		if (fork() == 0)
			CHECK(execl(path, path, arguments[-1], NULL) == 0);
		wait(NULL);
	}
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = {
		{ "two_threads", two_threads },
		{ "main_exits", main_exits },
		{ "forks", forks },
		{ "renamed", renamed },
		{ "swap_libraries", swap_libraries },
		{ "swap_on_demand", swap_on_demand },
		{ "hold_library", hold_library },
		{ "reload_library", reload_library },
		{ "from_memory", from_memory },
		{ "many_mappings", many_mappings },
		{ "run_many", run_many },
		{},
	};

	return mode_run(modes, count, arguments);
}
