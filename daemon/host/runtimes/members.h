/* Functions whose definitions only say which file names them, until a reader has read that file. */
#pragma once

#include "base/hashmap.h"
#include "daemon/host/runtimes/pieces.h"

/* It stands between the file and the number, in the name of a member that its file has not named.
 */
#define MEMBER_UNNAMED "!0x"

struct unread_member {
	uint64_t key;
	struct file_member member;
	uint64_t generation; /* of the definitions, when it came */
	uint8_t tries;
	bool is_being_read;
	struct raw_definition raw;
};

/* It starts zeroed. */
struct unread_members {
	struct hashmap by_key;
	size_t memory;
};

void members_deinit(struct unread_members *members);

/* Returns whether the parts are a member's. If so, it appends the file's path to @path, as UTF-8.
 */
bool member_parse(const struct function_parts *parts, struct file_member *ret, struct buffer *path);

struct unread_member *members_find(const struct unread_members *members, uint64_t key);

/* Copies @raw, which must be a member's and new. */
void members_add(struct unread_members *members, const struct raw_definition *raw,
		 uint64_t generation);

/* Frees @member. */
void members_remove(struct unread_members *members, struct unread_member *member);

/* Drops those from before @generation that no reader has. No sample has asked for them. */
void members_expire(struct unread_members *members, uint64_t generation);
