/*
 * The length of an x86-64 instruction, and its effect on the frame. The file that includes this
 * one defines WALKER, walk_handle and code_scan_of(), as for bpf/unwind/code_scan.h. The stages
 * pass their results through memory, so that the verifier adds their cases and does not multiply
 * them.
 */
#pragma once

#define X86_SP 4
#define X86_FP 5

#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

#define MAX_PREFIXES 6

/*
 * What follows each opcode of the first two maps:
 *   .  nothing      b  a byte      w  two bytes      z  an operand of at most 32 bits
 *   m  ModRM        B  both        Z  ModRM and z    v  an operand of any size
 *   q  an address   p  (a prefix)  x  (a trap, or nothing that generated code has)
 */
static const char opcode_forms[2][256 + 1] = {
	"mmmmbzxxmmmmbzxx"
	"mmmmbzxxmmmmbzxx"
	"mmmmbzpxmmmmbzpx"
	"mmmmbzpxmmmmbzpx"
	"xxxxxxxxxxxxxxxx"
	"................"
	"xxxmppppzZbBxxxx"
	"bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm"
	"..........x....."
	"qqqq....bz......"
	"bbbbbbbbvvvvvvvv"
	"BBw.xxBZx.xxxxxx"
	"mmmmxxx.mmmmmmmm"
	"bbbbxxxxzzxbxxxx"
	"pxppx.mm..xx..mm",

	"xmxxx.xxxxxxxmxx"
	"mmmmmmmmmmmmmmmm"
	"xxxxxxxxmmmmmmmm"
	"x.xxxxxxxxxxxxxx"
	"mmmmmmmmmmmmmmmm"
	"mmmmmmmmmmmmmmmm"
	"mmmmmmmmmmmmmmmm"
	"BBBBmmm.mmmmmmmm"
	"zzzzzzzzzzzzzzzz"
	"mmmmmmmmmmmmmmmm"
	"xx.mBmxxxxxmBmmm"
	"mmmmmmmmmxBmmmmm"
	"mmBmBBBm........"
	"mmmmmmmmmmmmmmmm"
	"mmmmmmmmmmmmmmmm"
	"mmmmmmmmmmmmmmmx",
};

WALKER int decode_prefixes(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	uint32_t at = 0;
	uint8_t byte;

	if (!scan)
		return 0;
	scan->fields = (struct code_fields){ .direct = NO_REGISTER, .base = NO_REGISTER };
	for (byte = code_byte(scan, 0); at < MAX_PREFIXES && opcode_forms[0][byte] == 'p';
	     byte = code_byte(scan, ++at))
		scan->fields.is_short |= byte == 0x66;
	if (byte >> 4 == 4) {
		scan->fields.rex = byte;
		at++;
	}
	scan->fields.length = at;
	return 0;
}

WALKER int decode_opcode(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	struct code_fields *fields;
	uint8_t first, second, skipped = 0;

	if (!scan)
		return 0;
	fields = &scan->fields;
	first = code_byte(scan, fields->length);
	second = code_byte(scan, fields->length + 1);
	if (first == 0x0f) {
		fields->map = second == 0x38 ? 2 : second == 0x3a ? 3 : 1;
		skipped = fields->map == 1 ? 1 : 2;
	} else if (first == 0xc5 || first == 0xc4 || first == 0x62) {
		/* VEX in its two sizes, and EVEX. */
		fields->map = first == 0xc5 ? 1 : second % 8 ?: 1;
		skipped = first == 0xc5 ? 2 : first == 0xc4 ? 3 : 4;
	}
	fields->opcode = code_byte(scan, fields->length + skipped);
	fields->length += skipped + 1;
	if (fields->map > 1)
		fields->form = fields->map == 3 ? 'B' : 'm';
	else
		fields->form = opcode_forms[fields->map % 2][fields->opcode];
	/* Unused memory is zeros, and no compiler emits the addition that they spell. */
	if (!first && !second)
		fields->form = 'x';
	return 0;
}

WALKER int decode_modrm(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	struct code_fields *fields;
	uint8_t modrm, mode, other;

	if (!scan)
		return 0;
	fields = &scan->fields;
	if (fields->form != 'm' && fields->form != 'B' && fields->form != 'Z')
		return 0;
	modrm = code_byte(scan, fields->length++);
	mode = modrm >> 6;
	other = modrm % 8;
	fields->reg = (modrm >> 3) % 8 | (fields->rex & REX_R) << 1;
	/* In the groups of opcodes F6 and F7, only TEST has an immediate. */
	if (!fields->map && (fields->opcode | 1) == 0xf7 && fields->reg % 8 < 2)
		fields->form = fields->opcode % 2 ? 'Z' : 'B';
	if (mode == 3) {
		fields->direct = other | (fields->rex & REX_B) << 3;
		return 0;
	}
	if (other == X86_SP) {
		uint8_t sib = code_byte(scan, fields->length++);

		fields->has_index = (sib >> 3) % 8 != X86_SP || fields->rex & REX_X;
		other = sib % 8;
	}
	if (!mode && other == X86_FP) {
		fields->length += 4;
		return 0;
	}
	if (!fields->has_index)
		fields->base = other | (fields->rex & REX_B) << 3;
	if (mode)
		fields->displacement = mode == 1 ? (int8_t)code_byte(scan, fields->length) :
						   (int32_t)code_word(scan, fields->length);
	fields->length += mode * mode;
	return 0;
}

WALKER int decode_immediate(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	struct code_fields *fields;
	uint8_t form;

	if (!scan)
		return 0;
	fields = &scan->fields;
	form = fields->form;
	if (form == 'b' || form == 'B') {
		fields->immediate = (int32_t)(int8_t)code_byte(scan, fields->length++);
	} else if (form == 'q' || (form == 'v' && fields->rex & REX_W)) {
		fields->length += 8;
	} else if (form == 'z' || form == 'Z' || form == 'v') {
		fields->immediate = (int32_t)code_word(scan, fields->length);
		fields->length += fields->is_short && !(fields->rex & REX_W) ? 2 : 4;
	} else if (form == 'w') {
		fields->length += 2;
	}
	return 0;
}

/* @number is the register's in the instruction, or NO_REGISTER. */
INLINE void effect_of_stack(struct code_effect *effect, uint8_t number, bool pushes)
{
	/* rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi */
	const uint32_t dwarf_by_number = 0x54673120;

	effect->operand = number < 8 ? dwarf_by_number >> (4 * number) & 7 : number;
	effect->sp_change = pushes ? -8 : 8;
	effect->action_offset = pushes ? -8 : 0;
	if (number == X86_SP && !pushes)
		effect->sp_origin = SP_FROM_ELSEWHERE;
	if (number == X86_FP)
		effect->action = pushes ? ACTION_SAVE_FP : ACTION_RESTORE_FP;
	else
		effect->action = pushes ? ACTION_PUSH : ACTION_POP;
}

/* A jump to a register that has just had another added to it is that of a switch. */
INLINE bool follows_addition(const struct code_scan *scan)
{
	return (code_byte(scan, -3) & 0xf8) == 0x48 && (code_byte(scan, -2) | 2) == 3 &&
	       code_byte(scan, -1) >= 0xc0;
}

/* The instructions that jump, or that move the stack pointer without naming it. */
INLINE bool effect_of_implicit(struct code_scan *scan)
{
	const struct code_fields *fields = &scan->fields;
	struct code_effect *effect = &scan->effect;
	uint8_t opcode = fields->opcode, group = opcode == 0xff ? fields->reg % 8 : 0;

	/* A conditional jump, a loop, or xbegin. */
	if (opcode >> 4 == 7 || opcode >> 2 == 0xe0 >> 2 || (opcode == 0xc7 && fields->reg == 7)) {
		effect->flow = CODE_BRANCHES;
	} else if ((opcode | 2) == 0xeb) {
		effect->flow = CODE_JUMPS;
	} else if (opcode == 0xe8 || group == 2) {
		effect->flow = CODE_CALLS;
	} else if (group == 4 && fields->direct == NO_REGISTER) {
		effect->flow = fields->has_index ? CODE_STOPS : CODE_JUMPS_BY_MEMORY;
	} else if (group == 4) {
		effect->flow = follows_addition(scan) ? CODE_STOPS : CODE_JUMPS_BY_REGISTER;
	} else if ((opcode | 1) == 0xc3) {
		effect->flow = CODE_RETURNS;
	} else if (opcode >> 4 == 5) {
		effect_of_stack(effect, opcode % 8 | (fields->rex & REX_B) << 3, opcode < 0x58);
	} else if ((opcode | 2) == 0x6a || opcode == 0x9c || group == 6) {
		effect_of_stack(effect, NO_REGISTER, true);
	} else if (opcode == 0x8f || opcode == 0x9d) {
		effect_of_stack(effect, NO_REGISTER, false);
	} else if (opcode == 0xc9) {
		effect->sp_origin = SP_FROM_FP;
		effect_of_stack(effect, X86_FP, false);
	} else {
		return false;
	}
	return true;
}

/* The register that a move or arithmetic writes. */
INLINE uint8_t destination_of(const struct code_fields *fields)
{
	uint8_t opcode = fields->opcode;

	if (opcode < 0x38 || opcode == 0x89 || opcode == 0x8b)
		return fields->form != 'm' ? NO_REGISTER :
		       opcode & 2	   ? fields->reg :
					     fields->direct;
	if ((opcode | 2) == 0x83)
		return fields->reg % 8 == 7 ? NO_REGISTER : fields->direct;
	return opcode == 0x8d ? fields->reg : NO_REGISTER;
}

INLINE void effect_on_sp(struct code_effect *effect, const struct code_fields *fields,
			 uint8_t source)
{
	bool is_immediate = (fields->opcode | 2) == 0x83;

	if (is_immediate && fields->reg % 8 == 0)
		effect->sp_change = fields->immediate;
	else if (is_immediate && fields->reg % 8 == 5)
		effect->sp_change = (int32_t)(0U - fields->immediate);
	else if (source == X86_SP || source == X86_FP)
		effect->sp_change = fields->displacement;
	else
		effect->sp_origin = SP_FROM_ELSEWHERE;
	if (source == X86_FP)
		effect->sp_origin = SP_FROM_FP;
}

/* The instructions on 64 bits that name the stack pointer or the frame pointer. */
INLINE void effect_of_explicit(struct code_scan *scan)
{
	const struct code_fields *fields = &scan->fields;
	struct code_effect *effect = &scan->effect;
	uint8_t opcode = fields->opcode, to = destination_of(fields), from = NO_REGISTER;

	if (opcode == 0x8d)
		from = fields->base;
	else if (opcode == 0x8b)
		from = fields->direct;
	else if (opcode == 0x89)
		from = fields->reg;

	if (opcode != 0x8d && fields->base == X86_FP && fields->displacement < 0)
		effect->action = ACTION_USE_FRAME;
	if (to == X86_SP) {
		effect_on_sp(effect, fields, from);
	} else if ((opcode | 2) == 0x8b && fields->reg == X86_FP && fields->base == X86_SP) {
		effect->action = opcode == 0x89 ? ACTION_SAVE_FP : ACTION_RESTORE_FP;
		effect->action_offset = fields->displacement;
	} else if (to == X86_FP) {
		/* 0x55 pushes rbp, and after 0x41 r13. */
		bool follows_push = code_byte(scan, -1) == 0x55 && code_byte(scan, -2) != 0x41;

		effect->action =
			from == X86_SP && follows_push ? ACTION_BEGIN_FRAME : ACTION_SET_FP;
	}
}

WALKER int decode_effect(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	const struct code_fields *fields;

	if (!scan)
		return 0;
	fields = &scan->fields;
	scan->effect = (struct code_effect){
		.length = fields->length,
		.target = (int32_t)((uint32_t)fields->immediate + fields->length),
	};
	if (fields->form == 'x' || fields->form == 'p')
		scan->effect.flow = CODE_STOPS;
	else if (fields->map)
		scan->effect.flow = fields->form == 'z' ? CODE_BRANCHES : CODE_FALLS_THROUGH;
	else if (!effect_of_implicit(scan) && fields->rex & REX_W)
		effect_of_explicit(scan);
	return 0;
}

/* Sets scan->effect from the instruction at the path's pc. */
INLINE void code_decode(walk_handle handle)
{
	decode_prefixes(handle);
	decode_opcode(handle);
	decode_modrm(handle);
	decode_immediate(handle);
	decode_effect(handle);
}

/*
 * Whether the instruction that restores the frame pointer is in the epilogue of a method that
 * HotSpot or V8 has compiled. HotSpot then compares the stack pointer with its safepoint mark, and
 * V8 the count of arguments with the usual one. Their hand-written stubs do neither.
 */
INLINE bool code_ends_method(const struct code_scan *scan)
{
	uint32_t bytes = code_word(scan, 0);

	/* pop %rbp, and then cmp N(%r15), %rsp or cmp $N, %rcx */
	return bytes == 0xa73b495d || bytes == 0xf983485d;
}
