/* Work for the whole of a guest machine. It must not run on a host. */
#include <arpa/inet.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>

#include "burn.h"

/* With receive packet steering, another CPU does the receiving in a softirq. */
FRAME void packets(double seconds, char **arguments)
{
	struct sockaddr_in to = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) }, {} };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	(void)arguments;
	FOR_CPU_SECONDS(seconds) {
		for (int i = 0; i < 8; i++)
			sendto(fd, "x", 1, 0, (struct sockaddr *)&to, sizeof(to));
		/* Without a rest, the work would pass to a kernel thread. */
		usleep(500);
	}
}

/* Kernel threads take each one apart. */
FRAME void namespaces(double seconds, char **arguments)
{
	(void)arguments;
	FOR_CPU_SECONDS(seconds)
		CHECK(unshare(CLONE_NEWNET) == 0);
}

static void without_admin(double seconds, char **arguments)
{
	(void)seconds;
	CHECK(prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) == 0);
	CHECK(execvp(arguments[0], arguments) == 0);
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = {
		{ "packets", packets },
		{ "namespaces", namespaces },
		{ "without_admin", without_admin },
		{},
	};

	return mode_run(modes, count, arguments);
}
