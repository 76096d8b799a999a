/* Hand-written functions for stacks.c and jit.c. */
#define BEGIN(name) .globl name; .type name, %function; .balign 16; name:
#define END(name) .size name, . - name

	.text

#ifdef __x86_64__

#define COUNT_DOWN 1: dec %rdi; jnz 1b

/* It returns by a jump, so nothing proves where its return address is. */
BEGIN(without_cfi)
	push %rbx
	COUNT_DOWN
	pop %rbx
	pop %rcx
	jmp *%rcx
END(without_cfi)

/* Its frame record makes it believed, and with it what it calls. */
BEGIN(calls_the_mover)
	push %rbp
	mov %rsp, %rbp
	call 1f
	pop %rbp
	ret
END(calls_the_mover)

/* As some of V8's builtins do. What takes the return address's place would pass for one. */
BEGIN(moves_its_return)
1:	pop %rax
	lea without_cfi+1(%rip), %rcx
	push %rcx
	push %rax
	push %rbp
	mov %rsp, %rbp
	COUNT_DOWN
	pop %rbp
	pop %rax
	pop %rcx
	push %rax
	ret
END(moves_its_return)

BEGIN(with_unknown_opcode)
	.cfi_startproc
	push %rbx
	.cfi_escape 0x3e
	COUNT_DOWN
	pop %rbx
	ret
	.cfi_endproc
END(with_unknown_opcode)

BEGIN(frame_in_register)
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	mov %rsp, %rbx
	.cfi_def_cfa_register %rbx
	sub $200, %rsp
	and $-64, %rsp
	COUNT_DOWN
	call *%rsi
	mov %rbx, %rsp
	.cfi_def_cfa_register %rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
END(frame_in_register)

BEGIN(frame_in_memory)
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $200, %rsp
	and $-64, %rsp
	mov %rax, 24(%rsp)
	/* CFA = *(rsp + 24) + 8 */
	.cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8
	COUNT_DOWN
	call *%rsi
	mov 24(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
END(frame_in_memory)

	.section .rodata
	.globl jit_template, jit_template_end
jit_template:
	push %rbp
	mov %rsp, %rbp
	COUNT_DOWN
	call *%rsi
	pop %rbp
	ret
jit_template_end:

#else

#define COUNT_DOWN 1: subs x0, x0, #1; b.ne 1b

BEGIN(without_cfi)
	sub sp, sp, #16
	COUNT_DOWN
	add sp, sp, #16
	br x30
END(without_cfi)

BEGIN(calls_the_mover)
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	bl 1f
	ldp x29, x30, [sp], #16
	ret
END(calls_the_mover)

BEGIN(moves_its_return)
1:	mov x9, x30
	adr x30, without_cfi + 4
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	COUNT_DOWN
	ldp x29, x30, [sp], #16
	ret x9
END(moves_its_return)

BEGIN(with_unknown_opcode)
	.cfi_startproc
	sub sp, sp, #16
	.cfi_escape 0x3e
	COUNT_DOWN
	add sp, sp, #16
	ret
	.cfi_endproc
END(with_unknown_opcode)

BEGIN(frame_in_register)
	.cfi_startproc
	stp x19, x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x19, -16
	.cfi_offset x30, -8
	mov x19, sp
	.cfi_def_cfa_register x19
	sub x9, sp, #200
	and sp, x9, #-64
	COUNT_DOWN
	blr x1
	mov sp, x19
	ldp x19, x30, [sp], #16
	.cfi_def_cfa sp, 0
	.cfi_restore x19
	.cfi_restore x30
	ret
	.cfi_endproc
END(frame_in_register)

BEGIN(frame_in_memory)
	.cfi_startproc
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	mov x10, sp
	.cfi_def_cfa_register x10
	sub x9, sp, #200
	and sp, x9, #-64
	str x10, [sp, #24]
	/* CFA = *(sp + 24) + 16 */
	.cfi_escape 0x0f, 5, 0x8f, 24, 0x06, 0x23, 16
	COUNT_DOWN
	blr x1
	ldr x10, [sp, #24]
	mov sp, x10
	.cfi_def_cfa sp, 16
	ldr x30, [sp], #16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
	.cfi_endproc
END(frame_in_memory)

	.section .rodata
	.globl jit_template, jit_template_end
	.balign 4
jit_template:
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	COUNT_DOWN
	blr x1
	ldp x29, x30, [sp], #16
	ret
jit_template_end:

#endif

	.section .note.GNU-stack, "", %progbits
