/* What differs between builds of CoreCLR, the runtime of .NET. Offsets are in bytes. */
#pragma once

#include "bpf/abi/arch.h"

#define DOTNET_MAX_HOPS 4

struct dotnet_layout {
	uint32_t text_size;	   /* of libcoreclr's code, which begins at the runtime's @code */
	uint16_t is_root_indirect; /* the root is a pointer to the map of code, and not the map */
	uint16_t has_module_slot;  /* a generic type may have its module in an optional slot */

	/* Chains of pointers from a Module. Each ends before an offset of 0. */
	uint16_t module_path[DOTNET_MAX_HOPS];
	uint16_t module_image[DOTNET_MAX_HOPS];

	uint16_t module_precompiled;  /* its ReadyToRunInfo */
	uint16_t precompiled_entries; /* the buckets of the map from entry points to methods */
	uint16_t dynamic_name;	      /* in a DynamicMethodDesc */
	uint16_t patchpoint_size;     /* of a PatchpointInfo, without its locals */
	uint16_t patchpoint_locals;   /* their number */
	uint16_t thread_frame;	      /* the innermost of a Thread's transition frames */
	uint16_t call_site;	      /* an InlinedCallFrame's sp, return address and fp */
	uint16_t handler_fp; /* where the caller of a handler has put its own fp aside, or 0 */
};

/* What is the same in each version that is known. */
#define DOTNET_FRAGMENT_START 8
#define DOTNET_FRAGMENT_END 16
#define DOTNET_FRAGMENT_SECTION 24
#define DOTNET_SECTION_FLAGS 16
#define DOTNET_SECTION_MODULE 32
#define DOTNET_SECTION_HEAP 40
#define DOTNET_HEAP_MAP_BASE 32
#define DOTNET_HEAP_MAP 40
#define DOTNET_HEADER_METHOD 24
#define DOTNET_HEADER_FUNCTION_COUNT 32
#define DOTNET_HEADER_FUNCTIONS 36
#define DOTNET_FUNCTION_SIZE 12
#define DOTNET_PRECOMPILED_COMPOSITE 40
#define DOTNET_PRECOMPILED_FUNCTIONS 80
#define DOTNET_PRECOMPILED_FUNCTION_COUNT 88
#define DOTNET_METHOD_CHUNK_INDEX 2
#define DOTNET_METHOD_FLAGS 6
#define DOTNET_CHUNK_TOKENS 18
#define DOTNET_CHUNK_SIZE 24
#define DOTNET_TYPE_FLAGS 8
#define DOTNET_TYPE_VIRTUALS 12
#define DOTNET_TYPE_MODULE 24
#define DOTNET_TYPE_CANONICAL 40
#define DOTNET_TYPE_SIZE 64
#define DOTNET_TRANSITION_NEXT 8
#define DOTNET_TRANSITION_BLOCK 16
#define DOTNET_BLOCK_RETURN 96
