/*
 * Reads objects on the Java heap, which are given by their addresses. 0 stands for none. The
 * collector may move an object meanwhile, so check its class before you believe it.
 */
#pragma once

#include "symbolize/threads/java/layout.h"
#include "symbolize/threads/target.h"

static inline const struct java_thread_layout *java_layout_of(const struct target *target)
{
	return (const void *)target->layout;
}

/* The object that a field of one of the JVM's own structures leads to. */
uint64_t java_root(struct target *target, uint64_t address);

/* The offset of a Java field, from the @variable in which the JVM keeps it; or 0. */
uint32_t java_field_offset(struct target *target, uint32_t variable);

/* The offset of a reference that is the first field of its object. */
uint32_t java_first_field_offset(struct target *target);

uint64_t java_field(struct target *target, uint64_t object, uint32_t offset);

/* @name is such as "java/lang/Thread". */
bool java_is_instance(struct target *target, uint64_t object, const char *name);

/* Each appends nothing if the object cannot be read. */
void java_append_class_name(struct target *target, uint64_t object, struct buffer *out);
void java_append_string(struct target *target, uint64_t string, struct buffer *out);
