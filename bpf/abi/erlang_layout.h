/* Where the BEAM keeps what a walk reads. The comments give the BEAM's own names. */
#pragma once

#include "bpf/abi/arch.h"

struct erlang_layout {
	/* By their addresses in the file. The runtime's root is the array of `struct ranges`. */
	uint64_t code_index;	/* the_active_code_index */
	uint64_t atom_segments; /* erts_atom_table.seg_table */

	uint16_t process_heap;	  /* hend follows it */
	uint16_t process_resume;  /* i */
	uint16_t process_current; /* the names of the running NIF or built-in */
	uint16_t process_state;
	uint16_t header_functions;
	uint16_t atoms_are_binaries;
	uint16_t padding[2];
};

/* ErtsSchedulerData */
#define ERLANG_SCHEDULER_REGISTERS 0
#define ERLANG_SCHEDULER_THREAD 0x20
#define ERLANG_SCHEDULER_MATCH_PROCESS 0x28
#define ERLANG_SCHEDULER_PROCESS 0xa8
#define ERLANG_SCHEDULER_TYPE 0xb0 /* 0 unless the scheduler is dirty */

/* Process.stop */
#define ERLANG_PROCESS_STACK 0x58

/* In its state: ERTS_PSFLG_DIRTY_RUNNING and ERTS_PSFLG_DIRTY_RUNNING_SYS. */
#define ERLANG_RUNS_DIRTY 0x60000000

/* struct ranges: a pointer to pairs of a module's start and end, and their count. */
#define ERLANG_CODE_INDEXES 3
#define ERLANG_RANGES_SIZE 32UL

/* BeamCodeHeader, which begins with its count of functions. */
#define ERLANG_HEADER_LINES 0x48
#define ERLANG_HEADER_DIGEST 0x50

/* ErtsCodeInfo, which precedes a function's code. Its names are module, function and arity. */
#define ERLANG_INFO_NAMES 16
#define ERLANG_INFO_SIZE 40
#define ERLANG_NAMES_SIZE 24

/* BeamCodeLineTab. A location has the index of its file above its line. */
#define ERLANG_LINES_FILES 0
#define ERLANG_LINES_LOCATION_SIZE 8
#define ERLANG_LINES_LOCATIONS 16
#define ERLANG_LINES_FUNCTIONS 24
#define ERLANG_LINE_BITS 24

/* IndexTable and Atom */
#define ERLANG_TABLE_SEGMENTS 0x78
#define ERLANG_SEGMENT_SIZE 1024
#define ERLANG_ATOM_SIZE 0x18
#define ERLANG_ATOM_TEXT 0x20

/* A binary has its bytes after two words, unless it is an ErlSubBits, which points at them. */
#define ERLANG_BINARY_BYTES 16
#define ERLANG_SUB_BITS_HEADER 0x124
#define ERLANG_SUB_BITS_BASE 8

/* The tags of terms. Of the words on a stack, only return addresses have no primary tag. */
#define ERLANG_PRIMARY_MASK 3
#define ERLANG_PRIMARY_LIST 1
#define ERLANG_POINTER_MASK (~7UL)
#define ERLANG_ATOM_TAG 0x0b
#define ERLANG_ATOM_SHIFT 6
#define ERLANG_SMALL_SHIFT 4

#define ERLANG_MAX_ARITY 255
#define ERLANG_MAX_FILE_CHARACTERS 256
