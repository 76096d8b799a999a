#include "proto/formats.h"

#include "base/text.h"

const struct format formats[] = {
	{ "pprof", ".pb.gz", true, pprof_write },
	{ "folded", ".folded", false, folded_write },
	{ "top", ".txt", false, top_write },
	{},
};

const struct format *format_by_name(const char *name)
{
	for (const struct format *format = formats; format->name; format++)
		if (text_equal(format->name, name))
			return format;
	return NULL;
}

const struct format *format_by_extension(const char *path)
{
	for (const struct format *format = formats; format->name; format++)
		if (text_ends_with(path, format->extension))
			return format;
	return NULL;
}
