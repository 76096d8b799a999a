/* Whatever a server answers, gRPC succeeds only by its own status, and a pause has a limit. */
#include "base/clock.h"
#include "daemon/delivery/answer.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const long statuses[] = { 200, 429, 204, 400, 500, 302, 503, 413 };
	_cleanup_(vector_freep) struct buffer bytes = {};
	struct answer answer = { .reply.content_type = "application/x-protobuf" };
	const struct protocol *protocol = protocols;
	struct response response = {};
	struct cursor input;

	buffer_append(&bytes, data, size);
	input = cursor_over(buffer_string(&bytes), size);
	for (int steps = cursor_u8(&input); steps && protocol[1].name; steps--)
		protocol++;
	answer.reply.status = statuses[cursor_u8(&input) % ARRAY_SIZE(statuses)];
	answer.grpc_status = cursor_string(&input);
	answer.grpc_message = cursor_string(&input);
	answer.grpc_details = cursor_string(&input);
	if (input.failed)
		return 0;
	answer.reply.body = (const char *)input.position;
	answer.reply.size = cursor_left(&input);
	answer_judge(protocol, &answer, &(struct credentials){}, &response);
	REQUIRE(response.retry_after <= 5 * MINUTE && !strchr(response.reason, '\n'));
	if (response.outcome != OUTCOME_ACCEPTED && response.outcome != OUTCOME_PARTIAL)
		return 0;
	REQUIRE(answer.reply.status / 100 == 2);
	REQUIRE(!protocol->is_grpc ||
		(*answer.grpc_status && !answer.grpc_status[strspn(answer.grpc_status, "0")]));
	return 0;
}
