#include "daemon/delivery/answer.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"

#define MAX_RETRY_AFTER (5 * MINUTE)

/* So that a response's code tells gRPC's errors apart, which all come with HTTP 200. */
#define FIRST_GRPC_CODE 1000

struct verdict {
	enum outcome outcome;
	char head[64];	    /* of the reason */
	struct buffer text; /* the rest, in the server's words */
	uint64_t retry_after;
};

static void receipt_judge(const struct protocol *protocol, const struct reply *reply,
			  struct verdict *verdict)
{
	verdict->outcome = OUTCOME_ACCEPTED;
	if (protocol->is_otlp && otlp_is_partial(reply, &verdict->text))
		verdict->outcome = OUTCOME_PARTIAL;
}

static void grpc_judge(const struct protocol *protocol, const struct answer *answer,
		       enum grpc_code code, struct verdict *verdict)
{
	struct cursor message = grpc_unframe(answer->reply.body, answer->reply.size);
	_cleanup_(rpc_status_deinit) struct rpc_status status = {};
	_cleanup_(vector_freep) struct buffer details = {};

	snprintf(verdict->head, sizeof(verdict->head), "gRPC %s:", grpc_code_name(code));
	if (code == GRPC_OK)
		return receipt_judge(protocol,
				     &(struct reply){ .body = (const char *)message.position,
						      .size = cursor_left(&message) },
				     verdict);
	base64_decode(answer->grpc_details, &details);
	rpc_status_read(details.items, details.count, &status);
	buffer_append_string(&verdict->text, *answer->grpc_message ?
						     answer->grpc_message :
						     buffer_string(&status.message));
	verdict->retry_after = status.retry_delay;
	verdict->outcome = outcome_of_grpc(code, buffer_string(&verdict->text));
}

static void http_success_judge(const struct protocol *protocol, const struct reply *reply,
			       struct verdict *verdict)
{
	if (protocol->is_receipt(reply))
		return receipt_judge(protocol, reply, verdict);
	verdict->outcome = OUTCOME_MISDIRECTED;
	snprintf(verdict->head, sizeof(verdict->head), "HTTP %ld %s:", reply->status,
		 reply_is_web_page(reply) ? "with a web page" : "without the protocol's receipt");
	if (!reply_is_web_page(reply))
		buffer_append_string(&verdict->text, reply->body);
}

static void http_judge(const struct protocol *protocol, const struct reply *reply,
		       struct verdict *verdict)
{
	_cleanup_(rpc_status_deinit) struct rpc_status status = {};
	const char *text = reply->body;

	snprintf(verdict->head, sizeof(verdict->head), "HTTP %ld", reply->status);
	if (reply->status / 100 == 2)
		return http_success_judge(protocol, reply, verdict);
	if (protocol->is_otlp && reply_is_protobuf(reply) &&
	    rpc_status_read(reply->body, reply->size, &status))
		text = buffer_string(&status.message);
	buffer_append_string(&verdict->text, text);
	verdict->retry_after = status.retry_delay;
	verdict->outcome = protocol->is_otlp || protocol->is_grpc ?
				   outcome_of_otlp(reply->status, text) :
				   outcome_of_answer(reply->status, text);
}

static void reason_write(struct verdict *verdict, const struct credentials *secrets,
			 struct response *ret)
{
	char *text = buffer_string(&verdict->text);

	credentials_hide(secrets, text);
	for (char *at = text; (at = strpbrk(at, "\r\n\t"));)
		*at = ' ';
	text = text_trim(text);
	if (!*text)
		*strchrnul(verdict->head, ':') = 0;
	if (*text || verdict->outcome != OUTCOME_ACCEPTED)
		snprintf(ret->reason, sizeof(ret->reason), "%s%s%s", verdict->head,
			 *text ? " " : "", text);
}

/* A server that lacks the route often speaks another protocol, or has the signal turned off. */
static void route_append(const struct protocol *protocol, const char *url, struct response *ret)
{
	const char *path = strchrnul((strstr(url, "//") ?: "//") + 2, '/');
	size_t used = strlen(ret->reason);

	snprintf(ret->reason + used, sizeof(ret->reason) - used,
		 " (the protocol %s asks for %.*s%s)", protocol->name, (int)strcspn(path, "?"),
		 path,
		 protocol->is_otlp ? ", which a collector has only with a profiles pipeline" : "");
}

void answer_judge(const struct protocol *protocol, const struct answer *answer,
		  const struct credentials *secrets, struct response *ret)
{
	struct verdict verdict = {};

	*ret = (struct response){ .tag = ret->tag, .code = answer->reply.status };
	if (protocol->is_grpc && answer->grpc_status && answer->reply.status == 200) {
		enum grpc_code code = grpc_code_parse(answer->grpc_status);

		grpc_judge(protocol, answer, code, &verdict);
		ret->code = FIRST_GRPC_CODE + code;
	} else {
		http_judge(protocol, &answer->reply, &verdict);
	}
	ret->outcome = verdict.outcome;
	ret->retry_after = MIN(MAX(answer->retry_after, verdict.retry_after), MAX_RETRY_AFTER);
	reason_write(&verdict, secrets, ret);
	if (answer->url && protocol->route &&
	    (ret->code == 404 || ret->code == FIRST_GRPC_CODE + GRPC_UNIMPLEMENTED))
		route_append(protocol, answer->url, ret);
	vector_free(&verdict.text);
}
