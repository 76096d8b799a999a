{{- with .Values.metrics.podMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lsprofd.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "lsprofd.labels" $ | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lsprofd.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with .interval }}
      interval: {{ quote . }}
      {{- end }}
      relabelings:
        # Alerts and the dashboard then name the node, and not an address that each restart changes.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
{{- end }}
