#include "daemon/config/otel_environment.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define MAX_TIMEOUT (10 * MINUTE)

struct variable {
	const char *name;
	const char *value; /* NULL if it is unset or blank */
	bool is_for_profiles;
};

/* A signal's own form wins over the common one. */
static struct variable variable_find(struct options *options, const char *suffix)
{
	for (int is_own = 1; is_own >= 0; is_own--) {
		char *name = options_own(options, xasprintf("OTEL_EXPORTER_OTLP_%s%s",
							    is_own ? "PROFILES_" : "", suffix));
		const char *value = text_trim(options_own(options, xstrdup(getenv(name) ?: "")));

		if (*value)
			return (struct variable){ name, value, is_own };
	}
	return (struct variable){};
}

/* No value is quoted, since it may hold a secret. */
static void variable_check(struct options *options, struct variable variable, const char *error)
{
	if (error)
		options_refuse(options, NULL, "bad %s: %s", variable.name, error);
}

/* Returns whether the variable has the value @other, and not the @usual one. */
static bool choice_read(struct options *options, const char *suffix, const char *usual,
			const char *other)
{
	struct variable variable = variable_find(options, suffix);

	if (!variable.value || strcasecmp(variable.value, usual) == 0)
		return false;
	if (strcasecmp(variable.value, other) != 0)
		options_refuse(options, NULL, "bad %s: give %s or %s", variable.name, usual, other);
	return true;
}

static void url_read(struct options *options, struct variable variable)
{
	struct endpoint *endpoint = &options->endpoint;
	const char *url = variable.value;

	if (endpoint->protocol->is_grpc && !strstr(url, "://")) {
		bool is_plain = choice_read(options, "INSECURE", "false", "true");

		url = options_own(options, xasprintf("%s://%s", is_plain ? "http" : "https", url));
	}
	variable_check(options, variable, endpoint_check_url(url, false));
	endpoint->parts[ENDPOINT_URL] = endpoint->parts[ENDPOINT_URL] ?: url;
	endpoint->url_has_route = variable.is_for_profiles && !endpoint->protocol->is_grpc;
}

static void timeout_read(struct options *options)
{
	struct variable variable = variable_find(options, "TIMEOUT");
	uint64_t milliseconds;

	if (!variable.value)
		return;
	if (!text_to_u64(variable.value, &milliseconds))
		return variable_check(options, variable, "give milliseconds, such as 10000");
	/* 0 asks for no limit. */
	options->endpoint.timeout =
		MIN(milliseconds ?: UINT64_MAX, MAX_TIMEOUT / MILLISECOND) * MILLISECOND;
}

static void credentials_read(struct options *options)
{
	struct variable headers = variable_find(options, "HEADERS");
	struct variable key = variable_find(options, "CLIENT_KEY");
	const char **parts = options->endpoint.parts;

	parts[ENDPOINT_HEADER_LIST] = headers.value;
	if (headers.value)
		variable_check(options, headers, endpoint_check_header_list(headers.value));
	if (!parts[ENDPOINT_CA_FILE])
		parts[ENDPOINT_CA_FILE] = variable_find(options, "CERTIFICATE").value;
	if (parts[ENDPOINT_CERT_FILE] || parts[ENDPOINT_KEY_FILE])
		return;
	parts[ENDPOINT_CERT_FILE] = variable_find(options, "CLIENT_CERTIFICATE").value;
	parts[ENDPOINT_KEY_FILE] = key.value;
	if (key.value && !parts[ENDPOINT_CERT_FILE])
		variable_check(options, key, "it needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too");
}

void otel_environment_read(struct options *options)
{
	struct endpoint *endpoint = &options->endpoint;
	const char *given = endpoint->parts[ENDPOINT_URL];
	struct variable url;

	if (!endpoint->protocol->is_otlp)
		return;
	/* The variables describe one backend, and its credentials must not go to another. */
	url = variable_find(options, "ENDPOINT");
	if (given && url.value && !endpoint_urls_match(given, url.value))
		return;
	if (!endpoint->protocol->is_grpc &&
	    choice_read(options, "PROTOCOL", "http/protobuf", "grpc"))
		endpoint->protocol = protocol_by_name("otlp-grpc");
	if (url.value)
		url_read(options, url);
	endpoint->is_uncompressed = choice_read(options, "COMPRESSION", "gzip", "none");
	timeout_read(options);
	credentials_read(options);
}
