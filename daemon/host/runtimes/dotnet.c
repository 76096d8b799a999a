/*
 * Names a method that was made at run time. Any other is named by its assembly's file, and gets a
 * name here only if that cannot be read: the file's, with the method's token.
 */
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/runtimes/members.h"

#define METHOD_TOKENS 0x06000000U

void dotnet_describe(const struct function_parts *parts, struct function_text *text)
{
	const struct cursor *name = &parts->bytes[PART_NAME];
	_cleanup_(vector_freep) struct buffer path = {};
	struct file_member member;

	if (member_parse(parts, &member, &path))
		buffer_printf(&text->name, "%s" MEMBER_UNNAMED "%08x",
			      path.count ? text_base_name(buffer_string(&path)) : "(in memory)",
			      METHOD_TOKENS | member.number);
	else if (cursor_left(name))
		buffer_append(&text->name, name->position, cursor_left(name));
	else
		buffer_append_string(&text->name, "(dynamic method)");
}
