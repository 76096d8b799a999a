#include "base/base64.h"
#include "base/clock.h"
#include "daemon/delivery/answer.h"
#include "tests/support/unit.h"

static struct response judge(const char *protocol, struct answer answer)
{
	struct response response = {};

	answer.reply.content_type = answer.reply.content_type ?: "";
	answer.reply.body = answer.reply.body ?: "";
	answer.reply.size = answer.reply.size ?: strlen(answer.reply.body);
	answer.grpc_message = answer.grpc_message ?: "";
	answer.grpc_details = answer.grpc_details ?: "";
	answer_judge(protocol_by_name(protocol), &answer, &(struct credentials){}, &response);
	return response;
}

static struct response grpc_judge(const char *status, const char *message)
{
	return judge("otlp-grpc", (struct answer){ .reply.status = 200,
						   .grpc_status = status,
						   .grpc_message = message });
}

TEST(otlp_retries_four_statuses)
{
	for (long status = 300; status < 600; status++) {
		enum outcome outcome =
			judge("otlp", (struct answer){ .reply.status = status }).outcome;

		assert_int_equal(outcome == OUTCOME_TRY_AGAIN || outcome == OUTCOME_THROTTLED,
				 status == 429 || status == 502 || status == 503 || status == 504);
	}
}

TEST(each_grpc_code_has_its_outcome)
{
	static const char outcomes[] = "ATRRTMRMLRTTMRTTMR";
	static const char letters[OUTCOME_COUNT] = {
		[OUTCOME_ACCEPTED] = 'A',    [OUTCOME_TRY_AGAIN] = 'T', [OUTCOME_THROTTLED] = 'L',
		[OUTCOME_MISDIRECTED] = 'M', [OUTCOME_REFUSED] = 'R',
	};

	for (int code = 0; outcomes[code]; code++) {
		char text[12];

		snprintf(text, sizeof(text), "%d", code);
		assert_int_equal(letters[grpc_judge(text, "").outcome], outcomes[code]);
	}
	assert_int_equal(grpc_judge("", "").outcome, OUTCOME_REFUSED);
	assert_int_equal(grpc_judge(NULL, "").outcome, OUTCOME_MISDIRECTED);
	assert_int_equal(grpc_judge("8", "message larger than max").outcome, OUTCOME_TOO_LARGE);
	assert_string_equal(grpc_judge("14", "down\nagain").reason, "gRPC UNAVAILABLE: down again");
	assert_string_equal(grpc_judge("14", "").reason, "gRPC UNAVAILABLE");
}

TEST(an_inner_error_counts_by_its_words)
{
	static const struct {
		const char *text;
		enum outcome outcome;
	} cases[] = {
		{ "push series failed: resource_exhausted: push rate limit (4.0 MiB) exceeded",
		  OUTCOME_THROTTLED },
		{ "push series failed: unavailable: no segment writer", OUTCOME_TRY_AGAIN },
		{ "invalid labels '{a=\"resource_exhausted: \"}'", OUTCOME_REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct answer answer = { .reply = { .status = 500, .body = cases[i].text } };

		assert_int_equal(judge("otlp", answer).outcome, cases[i].outcome);
		assert_int_equal(grpc_judge("2", cases[i].text).outcome, cases[i].outcome);
	}
}

TEST(a_missing_route_is_named)
{
	struct answer answer = { .reply.status = 404,
				 .url = "http://u:secret@host/a/b?key=secret" };

	assert_string_equal(judge("ingest", answer).reason,
			    "HTTP 404 (the protocol ingest asks for /a/b)");
	assert_non_null(strstr(judge("otlp", answer).reason, "profiles pipeline"));
}

TEST(a_binary_status_gives_its_message)
{
	struct answer answer = { .reply = { .status = 400,
					    .content_type = "application/x-protobuf",
					    .body = "\x08\x03\x12\x06no way" } };

	assert_string_equal(judge("otlp", answer).reason, "HTTP 400 no way");
}

TEST(base64_needs_no_padding)
{
	static const char *const vectors[] = { "", "Zg", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE" };

	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++) {
		_cleanup_(vector_freep) struct buffer bytes = {};

		base64_decode(vectors[i], &bytes);
		assert_int_equal(bytes.count, i);
		assert_int_equal(strncmp(buffer_string(&bytes), "foobar", i), 0);
	}
}

RUN_TESTS(T(otlp_retries_four_statuses), T(each_grpc_code_has_its_outcome),
	  T(an_inner_error_counts_by_its_words), T(a_missing_route_is_named),
	  T(a_binary_status_gives_its_message), T(base64_needs_no_padding))
