/* FUNCTIONS functions of 64 bytes with frame pointers, no CFI and no symbols. Each counts down. */
	.text
	.balign 64
	.globl bare_functions
	.hidden bare_functions
bare_functions:
	.rept FUNCTIONS
#ifdef __x86_64__
	push %rbp
	mov %rsp, %rbp
1:	dec %rdi
	jnz 1b
	pop %rbp
	ret
#else
	stp x29, x30, [sp, #-16]!
	mov x29, sp
1:	subs x0, x0, #1
	b.ne 1b
	ldp x29, x30, [sp], #16
	ret
#endif
	.balign 64
	.endr

	.section .note.GNU-stack, "", %progbits
