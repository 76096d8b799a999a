/* Preloaded, it makes the kernel look like one of Debian's that can deadlock. */
#include <sys/utsname.h>

int uname(struct utsname *name)
{
	*name = (struct utsname){ .sysname = "Linux",
				  .nodename = "test",
				  .release = "6.1.0-9-amd64",
				  .version =
					  "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)" };
	return 0;
}
