/* Where LuaJIT 2.1, with 64-bit references, keeps what a walk reads. Offsets are in bytes. */
#pragma once

#include <stdint.h>

/* The same in each build that symbolize/runtimes/lua.c accepts. */
enum {
	LUA_OBJECT_TYPE = 9,
	LUA_TYPE_STRING = 4,
	LUA_TYPE_THREAD = 6,
	LUA_TYPE_PROTOTYPE = 7,
	LUA_TYPE_FUNCTION = 8,
	LUA_TYPE_TRACE = 9,
	LUA_TAG_SHIFT = 47, /* above its pointer, a value has the complement of the type */

	LUA_STRING_ID = 12,
	LUA_STRING_HASH = 16,
	LUA_STRING_LENGTH = 20,
	LUA_STRING_TEXT = 24,

	LUA_THREAD_GLOBALS = 16,
	LUA_THREAD_BASE = 32,
	LUA_THREAD_STACK_END = 48,
	LUA_THREAD_STACK = 56,
	LUA_THREAD_C_FRAME = 80,
	LUA_THREAD_SIZE = 88,

	LUA_FUNCTION_BUILTIN = 10, /* 0 in Lua, 1 in C, or else the number of a built-in */
	LUA_FUNCTION_BYTECODE = 32,
	LUA_FUNCTION_SIZE = 40,

	LUA_PROTOTYPE_INSTRUCTIONS = 12,
	LUA_PROTOTYPE_CONSTANTS = 32, /* objects lie below this pointer */
	LUA_PROTOTYPE_TOTAL_SIZE = 56,
	LUA_PROTOTYPE_CHUNK = 64,
	LUA_PROTOTYPE_FIRST_LINE = 72,
	LUA_PROTOTYPE_LINE_COUNT = 76,
	LUA_PROTOTYPE_LINES = 80,
	LUA_PROTOTYPE_UPVALUE_NAMES = 88,
	LUA_PROTOTYPE_LOCAL_NAMES = 96,
	LUA_PROTOTYPE_SIZE = 104, /* its bytecode follows */

	LUA_TRACE_SNAPSHOT_COUNT = 10,
	LUA_TRACE_IR = 32,
	LUA_TRACE_SNAPSHOTS = 48,
	LUA_TRACE_ENTRIES = 56,
	LUA_TRACE_CODE_SIZE = 84,
	LUA_TRACE_CODE = 88,
	LUA_TRACE_SPILL_SIZE = 102,
	LUA_TRACE_LINK = 106,
	LUA_TRACE_SIZE = 112,
	LUA_TRACE_COUNT_FROM_TABLE = 12,

	LUA_SNAPSHOT_FIRST_ENTRY = 0,
	LUA_SNAPSHOT_CODE_OFFSET = 6,
	LUA_SNAPSHOT_ENTRY_COUNT = 10,
	LUA_SNAPSHOT_SIZE = 12,
	LUA_FIRST_VARIABLE_REFERENCE = 0x8000, /* those below are constants */

	/* The native frame of one call of the interpreter, on x86-64. */
	LUA_C_FRAME_RESULTS = 8, /* negative if the call runs only C */
	LUA_C_FRAME_THREAD = 16,
	LUA_C_FRAME_PC = 24,
	LUA_C_FRAME_PREVIOUS = 32,
	LUA_C_FRAME_RECORD = 64,
	LUA_C_FRAME_SIZE = 80,
	LUA_C_FRAME_FLAGS = 3,	   /* in a pointer to one */
	LUA_TRACE_FRAME_SIZE = 16, /* what a trace has below that, apart from its spills */

	/* Below a frame's base. */
	LUA_FRAME_LINK = 8,
	LUA_FRAME_FUNCTION = 16,
	LUA_FRAME_CONTINUATION_PC = 24,
	LUA_FRAME_CONTINUATION = 32,
	LUA_CONTINUATION_CALLBACK = 1,

	/* A link is a return address in bytecode, or a distance with one of these in 3 bits. */
	LUA_LINK_C = 1,
	LUA_LINK_CONTINUATION = 2,
	LUA_LINK_VARARG = 3,
	LUA_LINK_PROTECTED_C = 5,

	/* Any other state that is not negative is the number of the running trace. */
	LUA_STATE_INTERPRETER = -1,
	LUA_STATE_C = -2,
	LUA_STATE_TRACE_EXIT = -4,
};

enum lua_opcode {
	LUA_OP_ISLT = 0,
	LUA_OP_ISLE = 2,
	LUA_OP_ISEQV = 4,
	LUA_OP_ISTC = 12,
	LUA_OP_ISFC = 13,
	LUA_OP_MOV = 18,
	LUA_OP_UNM = 20,
	LUA_OP_LEN = 21,
	LUA_OP_ADDVN = 22,
	LUA_OP_POW = 37,
	LUA_OP_CAT = 38,
	LUA_OP_KPRI = 43,
	LUA_OP_KNIL = 44,
	LUA_OP_UGET = 45,
	LUA_OP_FNEW = 51,
	LUA_OP_GGET = 54,
	LUA_OP_GSET = 55,
	LUA_OP_TGETV = 56,
	LUA_OP_TGETS = 57,
	LUA_OP_TGETR = 59,
	LUA_OP_TSETV = 60,
	LUA_OP_TSETM = 63,
	LUA_OP_TSETR = 64,
	LUA_OP_CALLM = 65,
	LUA_OP_CALLT = 68,
	LUA_OP_ITERC = 69,
	LUA_OP_ITERN = 70,
	LUA_OP_RETM = 73,
	LUA_OP_FORI = 77,
	LUA_OP_JITERL = 84,
	LUA_OP_FUNCF = 89, /* from here on, each is the first instruction of a function */
	LUA_OP_FUNCC = 95, /* and from here on, of one that has no prototype */
};

/*
 * What a definition has beside PART_NAME, PART_FILE and PART_LINES, whose detail is the size of an
 * entry. The first two are tables of the caller, and the others have only a detail.
 */
#define LUA_PART_LOCALS PART_CODE	  /* the detail is a position << 8 | a slot */
#define LUA_PART_UPVALUES PART_CODE_SIZES /* the detail is an index */
#define LUA_PART_OPERATOR PART_BASE_NAME  /* the opcode that has called a metamethod */
#define LUA_PART_BUILTIN PART_OWNER	  /* LUA_FUNCTION_BUILTIN, if that is not 0 */

#define LUA_MAX_PROLOGUES 6
#define LUA_MAX_EPILOGUES 3

struct lua_range {
	uint32_t start;
	uint32_t size;
};

/* Read from the interpreter's own instructions. Addresses are the file's, or 0. */
struct lua_layout {
	uint32_t globals_state;
	uint32_t globals_trace_base; /* the running thread is in the word before it */
	uint32_t globals_traces;
	struct lua_range text;		       /* all of the file's code */
	struct lua_range entries;	       /* the functions by which C calls the interpreter */
	struct lua_range dispatch;	       /* their part that pcall() and metamethods use too */
	struct lua_range exit_handler;	       /* up to where it has taken the trace's frame down */
	uint32_t prologues[LUA_MAX_PROLOGUES]; /* each just after its push of rbp */
	uint32_t epilogues[LUA_MAX_EPILOGUES]; /* each at its first pop */
};
