/* Numerical kernels as people write them: no CFI, no frame pointer, and a stack that they align. */
	.macro kernel name
	.balign 16
	.globl \name
	.type \name, %function
\name:
	.endm

	.text
#ifdef __x86_64__
	kernel kernel_plain
	push %rbp
	push %rbx
	mov %rdi, %rbp
1:	dec %rbp
	jnz 1b
	pop %rbx
	pop %rbp
	ret

	/* As in OpenBLAS. */
	kernel kernel_in_register
	sub $0x60, %rsp
	mov %rbx, (%rsp)
	mov %rbp, 8(%rsp)
	mov %rsp, %rbx
	sub $0x7080, %rsp
	and $-4096, %rsp
1:	lea 0x80(%rsp), %rbp
	dec %rdi
	jnz 1b
	mov %rbx, %rsp
	mov (%rsp), %rbx
	mov 8(%rsp), %rbp
	add $0x60, %rsp
	ret

	/* As in x264 and FFmpeg. */
	kernel kernel_in_slot
	push %rbx
	mov %rsp, %rax
	and $-32, %rsp
	sub $0x120, %rsp
	mov %rax, 0x100(%rsp)
	call kernel_that_overwrites
1:	mov %rdi, %rax
	push %rax
	pop %rbx
	dec %rdi
	jnz 1b
	mov 0x100(%rsp), %rsp
	pop %rbx
	ret

	kernel kernel_that_overwrites
	mov %rsp, %rax
	ret

	/* As in x264, whose helpers leave alone what their callers need. */
	kernel kernel_with_helper
	mov %rsp, %rcx
	and $-32, %rsp
	sub $0x60, %rsp
	call kernel_plain
	mov %rcx, %rsp
2:	ret

	kernel kernel_with_shared_end
	dec %rdi
	jmp 2b
#else
	kernel kernel_plain
	kernel kernel_in_register
	kernel kernel_in_slot
	kernel kernel_with_helper
	kernel kernel_with_shared_end
	sub sp, sp, #32
	stp x19, x20, [sp]
	mov x19, x0
1:	subs x19, x19, #1
	b.ne 1b
	ldp x19, x20, [sp]
	add sp, sp, #32
	ret
#endif

	.section .note.GNU-stack, "", %progbits
