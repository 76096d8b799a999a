/* Include bpf/abi/arch.h instead. */
#pragma once

#define ARCH_REGISTERS 32
#define ARCH_SP 31
#define ARCH_FP 29
#define ARCH_LR 30
/* x19, the first callee-saved register. */
#define ARCH_AUX 19
/* x28, where Go code keeps the running goroutine. */
#define ARCH_GO_G 28
/* x0, which holds a system call's result. */
#define ARCH_RESULT 0

/* A frame record may lie anywhere in its frame, so it does not give the caller's stack pointer. */
#define ARCH_HAS_LINK_REGISTER 1

/* Where the interrupted registers are, from the stack pointer at the signal trampoline. */
#define ARCH_SIGNAL_PC (312 + 8 * 32)

INLINE uint64_t arch_signal_offset(uint32_t number)
{
	/* After siginfo (128), the head of ucontext (176) and the fault address: x0 to x30, sp. */
	return 312 + 8 * (uint64_t)number;
}

/* Drops a pointer authentication code. Linux maps code above 48 bits only when asked to. */
INLINE uint64_t arch_code_address(uint64_t pointer)
{
	return pointer & ((1UL << 48) - 1);
}

/* The address at which a frame resumes. In a call or a system call, @pc is one byte before it. */
INLINE uint64_t arch_resume_address(uint64_t pc, bool is_in_call, const uint64_t *registers)
{
	(void)is_in_call, (void)registers;
	return (pc + 1) & ~3UL;
}

/* Go keeps a frame's saved frame pointer just below the stack pointer. */
#define ARCH_RED_ZONE 16

/* From the thread pointer to the pointer to its modules' thread-local blocks. */
#define ARCH_GLIBC_TLS_VECTOR 0
#define ARCH_MUSL_TLS_VECTOR (-8)
