/*
 * The shapes that runtimes give their code, for generated.c to copy. Each function takes a count of
 * idle turns and a callback, or else the process's id and a signal.
 */
#define ENTRY(name) .globl name; .balign 16; name:

	.section .rodata
ENTRY(templates)

#ifdef __x86_64__

#define IDLE mov %rdi, %rax; 1: dec %rax; jnz 1b

frameless_leaf:
	IDLE
	ret

/* Each kind of frame calls the next, and the last calls back. */
ENTRY(shapes)
	push %rbp
	mov %rsp, %rbp
	call frameless_leaf
	call frameless_caller
	pop %rbp
	ret

frameless_caller:
	push %rbx
	call with_old_address
	pop %rbx
	ret

/* As V8's: a slot has what an earlier call left there, and the callee pops the argument. */
with_old_address:
	push %rbp
	mov %rsp, %rbp
	lea frameless_leaf+1(%rip), %rax
	push %rax
	push $0
	call pops_argument
	IDLE
	mov %rbp, %rsp
	pop %rbp
	ret

pops_argument:
	push %rbp
	mov %rsp, %rbp
	call late_record
	leave
	ret $8

/* As HotSpot's with -XX:+PreserveFramePointer. */
late_record:
	sub $24, %rsp
	mov %rbp, 16(%rsp)
	mov %rsp, %rbp
	add $16, %rbp
	call saves_only
	add $16, %rsp
	pop %rbp
	ret

/* As HotSpot's without it: the register is saved, and then left alone or used for numbers. */
saves_only:
	push %rbp
	sub $16, %rsp
	call uses_for_numbers
	add $16, %rsp
	pop %rbp
	ret

uses_for_numbers:
	push %rbp
	mov %rdi, %rbp
2:	dec %rbp
	jz 3f
	jmp 2b
3:	call tail_calls
	pop %rbp
	ret

tail_calls:
	jmp *%rsi

ENTRY(interrupted)
	mov $62, %eax
	syscall
	ret

/* Nothing shows where these return to. */
ENTRY(obscure)
	push %rbp
	mov %rsp, %rbp
	call jumps_through_memory
	call returns_by_register
	call realigns
	pop %rbp
	ret

jumps_through_memory:
	lea frameless_leaf(%rip), %rax
	mov %rax, -8(%rsp)
	IDLE
	jmp *-8(%rsp)

returns_by_register:
	pop %rcx
	IDLE
	jmp *%rcx

realigns:
	pop %rcx
	lea (%rsp), %rdx
	mov %rdx, %rsp
	push %rcx
	ret

/* As an emulator's: blocks jump to each other in one frame, and only the last shows the way out. */
ENTRY(blocks)
	push %rbp
	push %rbx
	push %r12
	sub $1024, %rsp
	mov %rsi, %r12
	lea 4f(%rip), %rbx
	lea blocks+64(%rip), %rbp
	call *%r12
	mov -8(%rbp), %rax
	mov $200000, %edi
	IDLE
	call *%r12
	jmp *%rbx
4:	call *%r12
	mov -8(%rbp), %rax
	add $1024, %rsp
	pop %r12
	pop %rbx
	pop %rbp
	ret

#else

#define IDLE mov x9, x0; 1: subs x9, x9, #1; b.ne 1b

frameless_leaf:
	IDLE
	ret

ENTRY(blocks)
ENTRY(shapes)
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	bl frameless_leaf
	bl with_old_address
	ldp x29, x30, [sp], #16
	ret

with_old_address:
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	adr x9, frameless_leaf + 4
	stp x9, xzr, [sp, #-16]!
	bl late_record
	IDLE
	mov sp, x29
	ldp x29, x30, [sp], #16
	ret

late_record:
	sub sp, sp, #32
	stp x29, x30, [sp, #16]
	add x29, sp, #16
	bl tail_calls
	ldp x29, x30, [sp, #16]
	add sp, sp, #32
	ret

tail_calls:
	mov x17, x1
	br x17

ENTRY(interrupted)
	mov x8, #129
	svc #0
	ret

ENTRY(obscure)
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	bl jumps_by_register
	bl saves_only
	bl saves_link_alone
	ldp x29, x30, [sp], #16
	ret

jumps_by_register:
	adr x10, frameless_leaf
	IDLE
	br x10

saves_only:
	stp x29, x30, [sp, #-16]!
	bl frameless_leaf
	ldp x29, x30, [sp], #16
	ret

saves_link_alone:
	str x30, [sp, #-16]!
	bl frameless_leaf
	ldr x30, [sp], #16
	ret

#endif

ENTRY(templates_end)

	.section .note.GNU-stack, "", %progbits
