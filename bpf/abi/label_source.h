/* Where a program keeps its threads' labels, and the form in which they are sent. */
#pragma once

#include <stdint.h>

#define MAX_CONTEXT_LABELS 16
#define MAX_CONTEXT_KEY 62
#define MAX_CONTEXT_VALUE 192

/* OpenTelemetry asks writers to stay within 640 bytes. */
#define MAX_CONTEXT_ATTRIBUTES 1024

enum label_kind {
	LABELS_NONE,
	LABELS_OPENTELEMETRY,
	LABELS_GO_MAP, /* up to Go 1.23 */
	LABELS_GO_LIST,
	LABEL_KINDS,
};

/* How a thread-local variable is found. The last three have the loader fill in a slot. */
enum tls_access {
	TLS_NONE,
	TLS_FIXED, /* @place is the variable's offset from the thread pointer */
	TLS_OFFSET_SLOT,
	TLS_DESCRIPTOR_SLOT,
	TLS_MODULE_SLOT,
	TLS_ACCESSES,
};

/* The variable is otel_thread_ctx_v1, or Go's pointer to its current g. */
struct label_source {
	uint64_t place;
	uint8_t kind;
	uint8_t access;
	uint16_t is_musl;
	uint16_t go_current; /* the offset of m.curg */
	uint16_t go_labels;  /* and of g.labels */
};

/* The record of OTEP 4947. */
struct thread_context {
	uint8_t trace_id[16];
	uint8_t span_id[8];
	uint8_t is_valid;
	uint8_t trace_flags;
	uint16_t attributes_size;
	uint8_t attributes[MAX_CONTEXT_ATTRIBUTES];
};

/* A size that is larger than its array means that the text was truncated. */
struct go_label {
	uint8_t key_size;
	uint8_t value_size;
	char key[MAX_CONTEXT_KEY];
	char value[MAX_CONTEXT_VALUE];
};

struct found_labels {
	uint16_t kind;
	uint16_t is_cut;	 /* some labels did not fit */
	volatile uint32_t count; /* of Go labels; volatile, or the verifier would try each value */
	union {
		struct thread_context context;
		struct go_label go[MAX_CONTEXT_LABELS];
	};
};
