/* What one machine instruction does to control flow and to the registers that rules follow. */
#pragma once

#include "bpf/abi/arch.h"
#include "symbolize/elf/elf_file.h"

enum flow {
	FLOW_NEXT,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_SYSCALL,
	FLOW_JUMP, /* from here on, the next instruction is not reached */
	FLOW_JUMP_INDIRECT,
	FLOW_RETURN,
	FLOW_HALT,
};

enum followed {
	FOLLOWED_LR,
	FOLLOWED_FP,
	FOLLOWED_AUX,
	FOLLOWED_COUNT,
};

enum operand_base {
	BASE_NONE,
	BASE_SP,
	BASE_FP,
	BASE_OTHER,
};

/* A register's value before the instruction, plus an offset. */
struct operand {
	enum operand_base base;
	int64_t offset;
};

struct instruction {
	uint8_t length;
	enum flow flow;
	uint64_t target;
	uint64_t reference; /* an address that it only computes, or 0 */
	bool is_padding;
	int8_t when_zero; /* 1 if a branch is taken on zero or equal, -1 if on the opposite */

	struct operand sp, fp; /* their new values; BASE_NONE if not set by arithmetic */
	struct operand stored[FOLLOWED_COUNT];
	struct operand loaded[FOLLOWED_COUNT];
	bool written[FOLLOWED_COUNT];

	/* Only on x86-64, and each as a bit for its number in a rule. */
	uint32_t overwritten; /* registers */
	uint32_t moved_from;  /* the register that a plain move reads */
	uint32_t
		moved_to; /* the one that it writes; with only one of these, the other is @memory */

	struct operand memory; /* what any load or store touches */
	bool stores;
	bool sets_syscall;
	int64_t syscall;
};

struct instruction_set {
	uint8_t alignment;
	uint8_t function_alignment; /* in optimised code */
	int64_t clone;
	int64_t sigreturn;
	int64_t exit;
	/* Where Go's asmcgocall keeps the goroutine's stack pointer until it calls. */
	uint8_t go_old_sp;
};

extern const struct instruction_set instruction_set;

#define SYSCALL_CLONE3 435

/* Decodes the instruction at the start of @code, which is at @address. */
bool instruction_decode(struct cursor code, uint64_t address, struct instruction *ret);

/* Whether @code starts with the usual instructions that set up a frame record. */
bool code_is_prologue(struct cursor code);

static inline bool instruction_at(const struct elf_file *file, uint64_t address,
				  struct instruction *ret)
{
	return instruction_decode(elf_memory_at(file, address), address, ret);
}

static inline bool function_begins_at(const struct elf_file *file, uint64_t address)
{
	return address % instruction_set.function_alignment == 0 &&
	       code_is_prologue(elf_memory_at(file, address));
}

static inline bool instruction_ends_block(const struct instruction *instruction)
{
	return instruction->flow >= FLOW_JUMP;
}

static inline bool instruction_calls(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT;
}
