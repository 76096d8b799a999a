/* The names and tables of lines of interpreted functions. The first byte picks the format. */
#include "daemon/host/runtimes/function.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	uint32_t minor = 9 + cursor_u8(&input) % 6;
	struct function_parts parts = { .version = RUNTIME_VERSION(3, minor),
					.first_line = (int32_t)cursor_u32(&input) };
	struct function_text text = {};

	for (size_t i = 0; i < FUNCTION_PARTS; i++) {
		parts.details[i] = cursor_uleb(&input);
		parts.bytes[i] = cursor_slice(&input, cursor_uleb(&input));
	}
	if (minor > 12)
		parts.version = RUNTIME_VERSION(minor == 13 ? 17 : 21, 0);
	(minor > 12 ? java_describe : minor == 12 ? ruby_describe : python_describe)(&parts, &text);
	php_describe(&parts, &text);
	REQUIRE(text.lines.count <= size + 2 && text.name.count + text.file.count <= 5 * size + 8);
	for (size_t i = 1; i < text.lines.count; i++)
		REQUIRE(text.lines.items[i].position > text.lines.items[i - 1].position);
	text.name.count = text.file.count = 0;
	perl_describe(&parts, &text);
	REQUIRE(text.name.count + text.file.count <= 2 * size + 2);
	vector_free(&text.name);
	vector_free(&text.file);
	vector_free(&text.lines);
	return 0;
}
