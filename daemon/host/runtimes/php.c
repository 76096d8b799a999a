#include "daemon/host/runtimes/function.h"

void php_describe(const struct function_parts *parts, struct function_text *text)
{
	(void)parts, (void)text;
}
