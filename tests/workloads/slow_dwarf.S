/*
 * DWARF for main that takes minutes to walk: each of many nested scopes holds the same millions of
 * entries, and none says where it ends.
 */
	.section .debug_abbrev, "", %progbits
	.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0 /* a unit, with low_pc and high_pc */
	.byte 2, 0x39, 1, 0, 0			       /* a namespace */
	.byte 3, 0x34, 0, 0, 0			       /* a variable */
	.byte 0

	.section .debug_info, "", %progbits
	.long 2f - 1f
1:	.short 4
	.long 0
	.byte 8
	.byte 1
	.quad main
	.byte 255
	.fill 1000, 1, 2
	.fill 20000000, 1, 3
	.fill 1001, 1, 0
2:
	.section .note.GNU-stack, "", %progbits
