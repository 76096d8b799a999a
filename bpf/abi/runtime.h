/* The input and the output of a walk of an interpreter's frames. */
#pragma once

#include "bpf/abi/dotnet_layout.h"
#include "bpf/abi/erlang_layout.h"
#include "bpf/abi/java_layout.h"
#include "bpf/abi/javascript_layout.h"
#include "bpf/abi/lua_layout.h"
#include "bpf/abi/perl_layout.h"
#include "bpf/abi/php_layout.h"
#include "bpf/abi/python_layout.h"
#include "bpf/abi/ruby_layout.h"

/*
 * X(KIND, the name of its frames' mapping, its title, how the name of its file usually begins, and
 * a pattern for the rest). Each has a folder of that name in bpf/runtimes, and a file in
 * symbolize/runtimes and in daemon/host/runtimes.
 */
#define RUNTIMES(X)                                                \
	X(PYTHON, python, "CPython", "python", "*")                \
	X(RUBY, ruby, "CRuby", "ruby", "*")                        \
	X(JAVA, java, "HotSpot", "jvm.so", "*")                    \
	X(JAVASCRIPT, javascript, "V8", "node", "?(js)?([.0-9]*)") \
	X(PHP, php, "PHP", "php", "?(-fpm|-cgi)?([.0-9]*)")        \
	X(DOTNET, dotnet, ".NET", "coreclr.so", "*")               \
	X(PERL, perl, "Perl", "perl", "?(.so)?([.0-9]*)")          \
	X(ERLANG, erlang, "BEAM", "beam.smp", "")                  \
	X(LUA, lua, "LuaJIT", "luajit", "?([-.0-9]*)")

#define RUNTIME_ENUMERATOR(kind, ...) RUNTIME_##kind,

enum runtime_kind {
	RUNTIME_NONE,
	RUNTIMES(RUNTIME_ENUMERATOR) RUNTIME_KINDS,
};

#define RUNTIME_VERSION(major, minor) ((major) << 8 | (minor))

/* The way to a library's thread-local storage, through the slot of one of its variables. */
struct tls_block {
	uint64_t slot;
	uint16_t access; /* an enum tls_access */
	uint16_t is_musl;
	uint16_t offset; /* of that variable in the block */
	uint16_t size;
};

/* One build of an interpreter. Addresses are the file's own. Padding is zero. */
struct runtime {
	uint16_t kind;
	uint8_t has_jit; /* interpreted frames replace the native frames of its JIT code */
	uint8_t compiled_frame_words; /* the index of its JIT's RULE_FRAME_POINTER */
	uint32_t version;
	uint64_t root; /* the variable that a walk starts from */
	uint64_t mark; /* a constant that tells the objects which hold bytecode, or 0 */
	uint64_t
		dynamic; /* its dynamic section, by which it is found among a process's libraries */
	uint64_t code;	 /* some of its code, by which its mapping is found */
	uint64_t jit_entry; /* the one small function that calls its JIT's code, or 0 */
	/* Generated code that is in the file. If there is some, the walker takes any generated
	 * code. */
	uint32_t builtins_start;
	uint32_t builtins_size;
	uint64_t has_code_map; /* the walker takes any generated code, though the file has none */
	struct tls_block storage;
	union {
		struct python_layout python;
		struct ruby_layout ruby;
		struct java_layout java;
		struct javascript_layout javascript;
		struct dotnet_layout dotnet;
		struct php_layout php;
		struct perl_layout perl;
		struct erlang_layout erlang;
		struct lua_layout lua;
	};
};

INLINE bool runtime_takes_generated(const struct runtime *runtime)
{
	return runtime->builtins_size || runtime->has_code_map;
}

#define MAX_INTERPRETED_FRAMES 4096

#define POSITION_UNKNOWN 0x7fffffffU

/* The frame's key is that of a site: a place in compiled code, with the calls inlined there. */
#define POSITION_SITE 0x7ffffffeU

/*
 * In the bits above the mask: the position is a line. Or the key is that of compiled code with
 * inlined calls, and the position is an offset in that.
 */
#define POSITION_MASK 0x1fffffffU
#define POSITION_IS_LINE 0x20000000U
#define POSITION_IN_CODE 0x40000000U

/* The keys below FIRST_FUNCTION_KEY stand for no function. */
enum function_key {
	KEY_NONE,
	KEY_GARBAGE_COLLECTION,
	KEY_FROZEN_FRAMES,
	KEY_REGULAR_EXPRESSION,
	KEY_WEBASSEMBLY,
	FIRST_FUNCTION_KEY,
};

/*
 * A run is the frames that one native call of the interpreter executes. An anchor is the low half
 * of an address, or 0. At the end of a run it is in that call's native frame; elsewhere it is the
 * start of the native function that the frame stands for.
 */
struct interpreted_frame {
	uint64_t key;		/* of its function, and unique to that */
	uint32_t position : 31; /* in the function's bytecode */
	uint32_t ends_run : 1;
	uint32_t anchor;
};

/*
 * Anchors that are no addresses, for the innermost frames. The first marks what is known only if no
 * compiled code executes the frame. The second names generated code at the leaf, if there is some.
 */
#define ANCHOR_IF_INTERPRETED 1
#define ANCHOR_IF_GENERATED 2

/* Nor is this one. It ends a run that has a stack of its own, so the native walk is whole there. */
#define ANCHOR_IS_ROOT 3

/*
 * A run need not end with a frame record. With this bit, its anchor is where its return address is,
 * and its last frame has no function and run_exit_pack() as its position.
 */
#define ANCHOR_HAS_EXIT 4
#define RUN_START_BITS 13
#define RUN_START_MASK ((1U << RUN_START_BITS) - 1)

/*
 * Packs some bits of the stack pointer at which a run starts, and how far above the return @slot
 * its caller's @fp is. That is 0 if the register holds anything else.
 */
INLINE uint32_t run_exit_pack(uint64_t start, uint64_t slot, uint64_t fp)
{
	uint64_t words = (fp - slot) / 8;

	if (fp % 8 || words > POSITION_MASK >> RUN_START_BITS)
		words = 0;
	return words << RUN_START_BITS | (start / 8 & RUN_START_MASK);
}

/* A bit in the anchor of a run that has no frame record: the rest is its return address's place. */
#define ANCHOR_IS_RETURN_ADDRESS 1

/* The parts of a function's definition, each copied once from the interpreter, in pieces. */
enum function_part {
	PART_NAME,
	PART_BASE_NAME, /* the end of the name that its owner qualifies */
	PART_OWNER,
	PART_FILE,
	PART_LINES,
	PART_LINE_INDEX,
	PART_CODE,
	PART_CODE_SIZES,
	PART_EXITS,	   /* by which compiled code is left for the interpreter */
	PART_TRANSLATIONS, /* how its frames are rebuilt then */
	PART_SCRIPTS,	   /* the keys of those that its positions are in */
	PART_CALLEES,	   /* the keys of the functions in compiled code */
	PART_PLACE,	   /* only a script has it; its source is PART_LINES, if that was sent */
	PART_SCOPES,	   /* all that a site has: its frames, from the innermost */
	PART_MEMBER,	   /* the file that PART_FILE names in UTF-16 has the rest */
	PART_END,	   /* it has no bytes, and its detail is the first line */
	FUNCTION_PARTS = PART_END,
};

#define PIECE_SIZE 4096
#define MAX_PART_PIECES 64

/*
 * Names are truncated to MAX_PART_CHARACTERS. A length above MAX_PLAUSIBLE_LENGTH means corruption.
 */
#define MAX_PART_CHARACTERS 1024
#define MAX_PLAUSIBLE_LENGTH (1UL << 26)

/*
 * A text of a script's runtime is in runs, since its strings may be. Each run has a 16-bit head:
 * its size in bytes, and this bit if it is UTF-16 and not Latin-1.
 */
#define TEXT_RUN_IS_WIDE 0x8000

/* Where a process has the source of a script. */
struct script_place {
	uint64_t address;
	uint64_t first_word, last_word; /* each is 0 if it was not in memory */
	uint32_t size;
	uint32_t character_size;
	int32_t line_offset;
	uint32_t tid; /* of the only thread that runs it */
};

/* A function that a file describes. */
struct file_member {
	uint64_t file; /* the same for the functions of one file in one process */
	uint32_t number;
	uint32_t stamp; /* which the file's header has */
	uint64_t has_stamp;
};

struct function_piece {
	uint64_t key;
	uint16_t part;
	uint16_t kind;
	uint32_t version;
	uint32_t detail; /* depends on the part, such as the size of a character */
	uint32_t size;
	union {
		uint8_t bytes[PIECE_SIZE];
		uint64_t keys[PIECE_SIZE / 8];
		struct script_place place;
		struct file_member member;
		struct interpreted_frame scopes[PIECE_SIZE / sizeof(struct interpreted_frame)];
	};
};

/* The detail of PART_OWNER. */
#define OWNER_IS_SINGLETON 1

/* How a walk ended. */
struct interpreted_end {
	uint64_t base;	      /* the runtime's addresses in the process, less those in its file */
	uint64_t stack_start; /* where the native stack of the thread or fiber begins, or 0 */
	/*
	 * Native frames in this range of code, from the stack pointer @first_frame on, are the
	 * runtime's. Each stands for a run, whose anchor is the frame record at which the native
	 * walk goes on.
	 */
	uint64_t code_start;
	uint64_t code_size;
	uint64_t first_frame;
	uint32_t runtime; /* its number */
	uint16_t depth;	  /* how many of the frames that were sent are valid */
	uint16_t stop;
};
