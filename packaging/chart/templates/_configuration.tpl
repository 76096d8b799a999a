{{/*
One value of lsprofd.conf. The file has no escapes, so text goes between a kind of quotes whose
closer it lacks. values.schema.json has refused line ends and other control characters.
*/}}
{{- define "lsprofd.value" -}}
{{- if not (kindIs "string" .) -}}
{{- /* Helm would print 1234567 as 1.234567e+06. */ -}}
{{ toJson . }}
{{- else if not (contains "\"" .) -}}
"{{ . }}"
{{- else if not (contains "'" .) -}}
'{{ . }}'
{{- else if not (contains "”" .) -}}
“{{ . }}”
{{- else if not (contains "’" .) -}}
‘{{ . }}’
{{- else -}}
{{ fail (printf "lsprofd.conf cannot quote %q, which has every kind of quote; leave one out" .) }}
{{- end -}}
{{- end -}}

{{/* Takes a key and a value or a list of values, and gives a line for each. */}}
{{- define "lsprofd.lines" -}}
{{- $key := first . -}}
{{- $values := last . -}}
{{- range ternary $values (list $values) (kindIs "slice" $values) }}
{{ $key }} = {{ include "lsprofd.value" . }}
{{- end -}}
{{- end -}}

{{/* Takes a key and a map, and gives a line with NAME=VALUE for each entry. */}}
{{- define "lsprofd.pairs" -}}
{{- $key := first . -}}
{{- range $name, $value := last . }}
{{ $key }} = {{ $name }}={{ include "lsprofd.value" $value }}
{{- end -}}
{{- end -}}

{{/* The Secret and the key behind each credential's file, by its key in lsprofd.conf, as JSON. */}}
{{- define "lsprofd.credentials" -}}
{{- $files := dict -}}
{{- $keys := dict "password" "password-file" "token" "bearer-token-file" "headers" "header-file"
      "ca" "ca-file" "clientCertificate" "cert-file" "pageToken" "listen-token-file" -}}
{{- range $name, $source := .Values.credentials -}}
  {{- if $source.secret -}}
    {{- $_ := set $files (get $keys $name) $source -}}
    {{- with $source.privateKey -}}
      {{- $_ := set $files "key-file" (dict "secret" $source.secret "key" .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{ toJson $files }}
{{- end -}}

{{- define "lsprofd.configuration" -}}
listen = :{{ toJson .Values.metrics.port }}
{{- range $key, $value := pick .Values "url" "protocol" "tenant" "username" -}}
  {{- if $value }}{{ include "lsprofd.lines" (list $key $value) }}{{ end -}}
{{- end -}}
{{- range $key, $_ := include "lsprofd.credentials" . | fromJson }}
{{ $key }} = /etc/lsprofd-credentials/{{ $key }}
{{- end -}}
{{- include "lsprofd.pairs" (list "label" .Values.labels) -}}
{{- range $key, $value := .Values.config -}}
  {{- if not (kindIs "invalid" $value) }}{{ include "lsprofd.lines" (list $key $value) }}{{ end -}}
{{- end -}}
{{- range .Values.rules }}

[rule {{ .name }}]
  {{- range $fact, $globs := .match -}}
    {{- include "lsprofd.lines" (list (print "match-" $fact) $globs) -}}
  {{- end -}}
  {{- with .service }}{{ include "lsprofd.lines" (list "service" .) }}{{ end -}}
  {{- include "lsprofd.pairs" (list "label" (.labels | default dict)) -}}
  {{- include "lsprofd.pairs" (list "rename" (.rename | default dict)) -}}
{{- end }}
{{ end -}}
