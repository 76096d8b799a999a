/* What is known of Go's runtime without its file. */
#pragma once

/* Fields of runtime.g and runtime.m that Go's assembly and C code pin in place. */
#define GO_STACK_LOW 0
#define GO_STACK_HIGH 8
#define GO_THREAD 48
#define GO_SAVED_SP 56
#define GO_SAVED_PC 64
#define GO_HEAD_SIZE 128
#define GO_SYSTEM_G 0

/* Where cgocallback's frame on the system stack keeps g0's saved sp, for runtime.unwindm. */
#define GO_OUTER_CALLBACK (ARCH_HAS_LINK_REGISTER ? 16 : 0)

/* The offsets of m.curg in Go's releases. Rules carry the true one; a stack copy tries each. */
#define GO_CURRENT_LOWEST 176
#define GO_CURRENT_HIGHEST 200
