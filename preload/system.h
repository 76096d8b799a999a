/* A system call without libc, which would set errno, and be the leaf of every stack. */
#pragma once

/* Returns a negative errno on failure. */
static inline __attribute__((always_inline)) long
system_call(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth,
			  r9 __asm__("r9") = sixth;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#else
	register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
	register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth, x5 __asm__("x5") = sixth;
	register long x8 __asm__("x8") = number;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
			 : "memory");
	return x0;
#endif
}
