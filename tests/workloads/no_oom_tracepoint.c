/* Preloaded, it misspells the tracepoint mark_victim, so that the kernel has none of that name. */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...)
{
	long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	union bpf_attr *attributes;
	va_list list;
	long words[6];

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	attributes = (union bpf_attr *)words[1];
	if (number == SYS_bpf && (int)words[0] == BPF_RAW_TRACEPOINT_OPEN &&
	    attributes->raw_tracepoint.name &&
	    !strcmp((const char *)attributes->raw_tracepoint.name, "mark_victim"))
		attributes->raw_tracepoint.name = (unsigned long)"no_mark_victim";
	return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
