/* Include bpf/abi/arch.h instead. */
#pragma once

#define ARCH_REGISTERS 16
#define ARCH_SP 7
#define ARCH_FP 6
/* rbx, on which the dynamic loader's trampolines base their frames across calls. */
#define ARCH_AUX 3
/* r14, where Go code keeps the running goroutine. */
#define ARCH_GO_G 14
/* rax, which holds a system call's result. */
#define ARCH_RESULT 0
/* The column of the return address, which is no register. */
#define ARCH_LR 16

/* A call pushes its return address, so a frame record ends where the caller's stack begins. */
#define ARCH_HAS_LINK_REGISTER 0

/* Where the interrupted registers are, from the stack pointer at the signal trampoline. */
#define ARCH_SIGNAL_PC 168

INLINE uint64_t arch_signal_offset(uint32_t number)
{
	/* struct sigcontext, 40 bytes in: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp. */
	const uint64_t slot_by_number = 0x76543210fa89becd;

	return 40 + 8 * (slot_by_number >> (4 * number) & 15);
}

INLINE uint64_t arch_code_address(uint64_t pointer)
{
	return pointer;
}

/*
 * The address at which a frame resumes. In a call, @pc is one byte before it. The same holds in a
 * system call, which leaves the address in rcx.
 */
INLINE uint64_t arch_resume_address(uint64_t pc, bool is_in_call, const uint64_t *registers)
{
	return pc + (is_in_call || registers[2] == pc + 1);
}

/* The System V ABI lets a function use this much below its stack pointer. */
#define ARCH_RED_ZONE 128

/* From the thread pointer to the pointer to its modules' thread-local blocks. */
#define ARCH_GLIBC_TLS_VECTOR 8
#define ARCH_MUSL_TLS_VECTOR 8
