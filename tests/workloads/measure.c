/* measure FILE COMMAND...: runs the command, and writes the CPU seconds that getrusage() gives. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "burn.h"

static double seconds_of(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **arguments)
{
	int status = 1;
	FILE *out;

	CHECK(count > 2);
	if (fork() == 0) {
		execvp(arguments[2], arguments + 2);
		_exit(127);
	}
	wait(&status);
	out = fopen(arguments[1], "w");
	CHECK(out);
	fprintf(out, "%f\n", seconds_of(RUSAGE_SELF) + seconds_of(RUSAGE_CHILDREN));
	fclose(out);
	return status != 0;
}
