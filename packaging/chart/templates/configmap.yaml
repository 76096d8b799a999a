apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lsprofd.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lsprofd.labels" . | nindent 4 }}
data: {{- dict "lsprofd.conf" (include "lsprofd.configuration" .) | toYaml | nindent 2 }}
