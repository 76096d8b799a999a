/* Code that is never run, with 500,000 rows of CFI. */
	.text
	.rept 2500
	.cfi_startproc
	.rept 100
	nop
	.cfi_adjust_cfa_offset 16
	nop
	.cfi_adjust_cfa_offset -16
	.endr
	.cfi_endproc
	.endr

	.section .note.GNU-stack, "", %progbits
