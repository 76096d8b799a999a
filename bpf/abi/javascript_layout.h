/* Where one build of V8 keeps what a walk reads. The comments give V8's own names. */
#pragma once

#include "bpf/abi/arch.h"

/* An offset is from the start of its object, which is one byte before a tagged pointer to that. */
struct javascript_layout {
	/* By their addresses in the file. */
	uint64_t text_start, text_size; /* the segment that has V8's C++ code */
	uint64_t bytecode_sizes;	/* Bytecodes::kBytecodeSizes */
	uint64_t first_builtin_word;	/* by which a copy of the builtins is known */
	uint16_t bytecode_sizes_size;
	uint16_t isolate_exit; /* c_entry_fp, or 0 */

	/* Instance types. */
	uint16_t header_type; /* InstructionStream, or in V8 10 Code */
	uint16_t shared_type, script_type, scope_type, bytecode_type;
	uint16_t debug_info_type, interpreter_data_type;

	/* StackFrame::Type. A type that the version lacks is 0. */
	uint8_t builtin_exit_frame, regexp_frame, wasm_frame, wasm_entry_frame;
	/* CodeKind. Those above the baseline are optimised. */
	uint8_t regexp_kind, baseline_kind, maglev_kind;

	uint8_t header_size;
	uint8_t has_code_in_header; /* else the header's second word points at the Code */
	uint8_t code_data, code_positions, code_flags, code_size;
	/* Of DeoptimizationData. enum javascript_data_item follows from @data_id. */
	uint8_t data_literals, data_id;
	uint8_t is_shared_wrapped;

	uint8_t function_shared;
	uint8_t shared_name, shared_script, shared_literal;
	uint8_t script_url;
	uint8_t scope_flags, scope_locals, function_scope_type;
	uint8_t scope_start; /* or 0, if that follows the names */
	uint8_t bytecode_positions, bytecode_start;
	uint8_t has_fast_call_exits; /* an entry frame saves the caller of a fast API call */
	uint8_t padding[2];
};

/* From this version, a position table has flags in the low bits of each step in the code. */
#define JAVASCRIPT_FIRST_WITH_FLAGS RUNTIME_VERSION(14, 0)

/* The detail of PART_LINES in the definition of a function. That of PART_SCRIPTS is its kind. */
enum javascript_tier {
	JAVASCRIPT_NO_TIER, /* only its name and its first line are wanted */
	JAVASCRIPT_INTERPRETED,
	JAVASCRIPT_BASELINE,
};

/* The most calls that are inlined in one piece of code. V8 stops far below it. */
#define JAVASCRIPT_MAX_CALLEES 512
