/* What sort of code a frame is in, as far as its names tell. */
#pragma once

#include "proto/profile/profile.h"

/* X(NAME, what pages call it, Firefox's category) */
#define FRAME_KINDS(X)                            \
	X(NATIVE, "native", "Native")             \
	X(KERNEL, "kernel", "Kernel")             \
	X(GO, "go", "Native")                     \
	X(RUST, "rust", "Native")                 \
	X(PYTHON, "python", "Python")             \
	X(RUBY, "ruby", "Ruby")                   \
	X(JAVA, "java", "Java")                   \
	X(JAVASCRIPT, "javascript", "JavaScript") \
	X(PHP, "php", "PHP")                      \
	X(DOTNET, "dotnet", ".NET")               \
	X(PERL, "perl", "Perl")                   \
	X(ERLANG, "erlang", "Erlang")             \
	X(LUA, "lua", "Lua")                      \
	X(JIT, "jit", "Other")                    \
	X(GAP, "gap", "Other")                    \
	X(PROCESS, "process", "Other")

#define FRAME_KIND_ENUMERATE(name, ...) FRAME_KIND_##name,

enum frame_kind {
	FRAME_KINDS(FRAME_KIND_ENUMERATE)
};

const char *frame_kind_name(enum frame_kind kind);

/* @mapping may be NULL. */
enum frame_kind frame_kind_find(const struct profile *profile,
				const struct profile_function *function,
				const struct profile_mapping *mapping);
