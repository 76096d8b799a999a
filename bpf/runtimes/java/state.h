/* The working memory of a walk of HotSpot's frames. */
#pragma once

#include "bpf/abi/runtime.h"

#define JAVA_MAX_HEAPS 4
#define JAVA_BLOB_SIZE 512
#define JAVA_BLOB_CACHE_SIZE 2048
#define JAVA_METHOD_CACHE_SIZE 32

/* No object has this address. */
#define JAVA_BAD_CHUNK 1

/* HotSpot inlines 15 calls deep, and up to 100 through method handles. */
#define JAVA_MAX_SCOPES 128

struct java_heap {
	uint64_t start;
	uint64_t size;
	uint64_t segment_map;
	uint64_t segment_bits;
};

/* What stays as it is once a JVM has begun to run Java code. */
struct java_vm {
	uint64_t seed; /* of the process, once all of this is known to be final; or 0 */
	uint64_t code_start;
	uint64_t code_size;
	uint64_t interpreter_start;
	uint64_t interpreter_size;
	uint64_t call_stub_return;
	uint64_t return_barrier;
	struct java_heap heaps[JAVA_MAX_HEAPS];
};

/* @pc is where the frame will go on, so in a caller it is the return address. */
struct java_frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

/* How far a frame's stack pointer and size can be trusted. */
enum java_footing {
	JAVA_CALLER, /* it has called Java code or set an anchor, so the frame is as it says */
	JAVA_TOP,    /* it has called native code or a stub, and may have pushed registers first */
	JAVA_INTERRUPTED, /* at any instruction; its registers are known */
};

/* A blob that held an address. It is checked at each use, since it may have been freed. */
struct java_blob_hint {
	uint64_t blob;
	uint32_t tag;
	uint32_t identity;
};

/* A method that this walk has seen already. While its frame lives, it cannot be unloaded. */
struct java_method {
	uint64_t tag;
	uint64_t key;
	uint64_t code;
	uint64_t code_size;
};

struct java_walk {
	struct java_vm vm;
	struct java_frame frame;
	struct java_frame caller; /* or a candidate for that */
	uint64_t footing;
	uint64_t caller_footing;

	/* The frozen frames of a virtual thread. */
	uint64_t chunk; /* the object that the frame is in, or 0 on the stack */
	uint64_t chunk_end;
	uint64_t carrier_fp;
	uint64_t is_freezing;

	/* The method of the frame, or of one of its scopes. */
	uint64_t method;
	struct java_method loaded;
	uint64_t const_method;
	uint64_t pool;
	uint64_t class;
	uint64_t class_name;
	uint64_t name;
	uint64_t lines_size;

	/* The blob whose header is in @blob_words, after the header of its block. */
	uint64_t blob;
	uint64_t blob_size;
	uint64_t frame_size; /* in bytes, or 0 */
	uint64_t is_nmethod;
	uint64_t compile_id;
	uint64_t stub_kind; /* the first 8 bytes of its name, once its frame has been added */

	/* The code of the frame, while the blobs of candidates for its caller are read. */
	uint64_t own_start;
	uint64_t own_size;

	/* A search among threads, stubs, segments or PcDescs. */
	uint64_t next;
	uint64_t left;
	uint64_t thread;
	uint64_t scope;

	union {
		uint64_t blob_words[JAVA_BLOB_SIZE / 8];
		uint32_t blob_halves[JAVA_BLOB_SIZE / 4];
		uint16_t blob_quarters[JAVA_BLOB_SIZE / 2];
		uint8_t blob_bytes[JAVA_BLOB_SIZE];
	};
	struct java_method methods[JAVA_METHOD_CACHE_SIZE];
	struct interpreted_frame scopes[JAVA_MAX_SCOPES];
	struct java_blob_hint hints[JAVA_BLOB_CACHE_SIZE];
};
