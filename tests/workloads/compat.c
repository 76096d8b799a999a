/* A 32-bit x86 program without a C library. Build it with frame pointers. */
#define FRAME __attribute__((noinline, used))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define SYSCALL_EXIT 1
#define SYSCALL_NANOSLEEP 162

/* Short calls put many samples into prologues and epilogues. */
FRAME void inner(void)
{
	KEEP_FRAME();
}

FRAME void outer(void (*callee)(void))
{
	for (int i = 0; i < 4; i++)
		callee();
}

FRAME void nap(void)
{
	const int time[] = { 0, 2000000 };
	int call = SYSCALL_NANOSLEEP;

	__asm__ volatile("int $0x80" : "+a"(call) : "b"(time), "c"(0) : "memory");
}

/* Its frame pointer leads to two addresses of code, of which neither follows a call. */
FRAME void misled(void)
{
	const void *record[] = { record, (char *)inner + 1 };
	int count = 100000000;

#ifdef __i386__
	__asm__ volatile("push %%ebp; mov %1, %%ebp; 1: dec %0; jnz 1b; pop %%ebp"
			 : "+c"(count)
			 : "a"(record)
			 : "memory");
#endif
	__asm__ volatile("" : : "r"(count), "r"(record));
}

FRAME void run(void)
{
	for (int i = 0; i < 20000000; i++)
		outer(inner);
	misled();
	for (int i = 0; i < 50; i++)
		nap();
	__asm__ volatile("int $0x80" : : "a"(SYSCALL_EXIT), "b"(0));
}
