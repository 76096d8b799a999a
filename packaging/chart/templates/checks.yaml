{{- /* lsprofd would refuse these too, but only once a node had stopped its working pod. */ -}}
{{- $files := include "lsprofd.credentials" . | fromJson -}}
{{- if ne (empty .Values.username) (not (hasKey $files "password-file")) -}}
  {{- fail "username and credentials.password.secret go together; give both or neither" -}}
{{- end -}}
{{- if and (hasKey $files "password-file") (hasKey $files "bearer-token-file") -}}
  {{- fail "give credentials.password or credentials.token, not both" -}}
{{- end -}}
{{- range .Values.rules -}}
  {{- if not (or .service .labels .rename) -}}
    {{- fail (printf "the rule %s does nothing; give it a service, labels or rename" .name) -}}
  {{- end -}}
{{- end -}}
