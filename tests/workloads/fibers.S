/* What libraries of fibers write by hand, for fibers.c. */
#define BEGIN(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

	.text
	.balign 16

#ifdef __x86_64__

/* A return to the next function seems to be one to this, whose frame is aligned. */
BEGIN(neighbour)
	.cfi_startproc
	sub $8, %rsp
	.cfi_def_cfa_offset 16
1:	pause
	jmp 1b
	.cfi_endproc
END(neighbour)

BEGIN(unpadded)
	.cfi_startproc
	ud2
	.cfi_endproc
END(unpadded)

BEGIN(enter)
	mov %rdi, %rsp
	push %rdx
	jmp *%rsi
	.globl label
label:	ud2
END(enter)

/* Its CFI ignores the push, so its return address seems to be zero. */
BEGIN(with_wrong_cfi)
	.cfi_startproc
	push $0
	call *%rdi
	ud2
	.cfi_endproc
END(with_wrong_cfi)

/* Its last instruction is a call, which returns to the start of the next function. */
BEGIN(ends_with_a_call)
	.cfi_startproc
	push %rax
	.cfi_def_cfa_offset 16
	call *%rdi
	.cfi_endproc
END(ends_with_a_call)

BEGIN(follower)
	.cfi_startproc
	ud2
	.cfi_endproc
END(follower)

#else

BEGIN(neighbour)
	.cfi_startproc
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
1:	yield
	b 1b
	.cfi_endproc
END(neighbour)

BEGIN(unpadded)
	.cfi_startproc
	brk 0
	.cfi_endproc
END(unpadded)

BEGIN(enter)
	mov sp, x0
	mov x30, x2
	mov x16, x1
	br x16
	.globl label
label:	brk 0
END(enter)

BEGIN(with_wrong_cfi)
	.cfi_startproc
	stp xzr, xzr, [sp, -16]!
	blr x0
	brk 0
	.cfi_endproc
END(with_wrong_cfi)

BEGIN(ends_with_a_call)
	.cfi_startproc
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	blr x0
	.cfi_endproc
END(ends_with_a_call)

BEGIN(follower)
	.cfi_startproc
	brk 0
	.cfi_endproc
END(follower)

#endif

	.section .note.GNU-stack, "", %progbits
