/* Names and lines from a .NET assembly. The input is two sizes, an assembly, a PDB and a request.
 */
#include "bpf/abi/runtime.h"
#include "symbolize/dotnet/methods.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size), image, pdb, rest;
	size_t image_size = cursor_uint(&input, 2), pdb_size = cursor_uint(&input, 2);
	struct buffer answers = {};

	image = cursor_slice(&input, MIN(image_size, cursor_left(&input)));
	pdb = cursor_slice(&input, MIN(pdb_size, cursor_left(&input)));
	assembly_methods_name(image, pdb, input, &answers);
	for (rest = cursor_over(answers.items, answers.count); cursor_left(&rest);) {
		struct method_answer answer;

		memcpy(&answer, cursor_bytes(&rest, sizeof(answer)), sizeof(answer));
		REQUIRE(answer.name_size <= MAX_PART_CHARACTERS &&
			answer.file_size <= MAX_PART_CHARACTERS &&
			answer.line_count <= MAX_METHOD_LINES);
		cursor_bytes(&rest, answer.name_size + answer.file_size +
					    answer.line_count * sizeof(struct offset_line));
		REQUIRE(!rest.failed);
	}
	vector_free(&answers);
	return 0;
}
