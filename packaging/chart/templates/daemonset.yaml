{{- $credentials := include "lsprofd.credentials" . | fromJson -}}
{{- /* A change to this annotation is what restarts the pods. */ -}}
{{- $annotations := dict "checksum/configuration" (include "lsprofd.configuration" . | sha256sum) -}}
{{- if and .Values.metrics.annotations (not .Values.metrics.podMonitor.enabled) -}}
  {{- $_ := set $annotations "prometheus.io/scrape" "true" -}}
  {{- $_ := set $annotations "prometheus.io/port" (toJson .Values.metrics.port) -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "lsprofd.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lsprofd.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lsprofd.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ toJson .Values.maxUnavailable }}
      # Only one daemon at a time can hold a node's history.
      maxSurge: 0
  template:
    metadata:
      labels: {{- merge (include "lsprofd.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      # It shows the node's processes, and the container runtime's files through /proc/1/root.
      hostPID: true
      # Pods are named from those files, so the API server is never asked.
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "serviceAccountName" "tolerations" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: lsprofd
          image: {{ include "lsprofd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --hostname=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ toJson .Values.metrics.port }}
          # So that `kubectl describe` shows a mistake in the configuration.
          terminationMessagePolicy: FallbackToLogsOnError
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            # A daemon that is short of CPU answers late, and a restart would only add to its work.
            periodSeconds: 30
            timeoutSeconds: 25
          resources: {{- .Values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            # Runtimes give added capabilities to no other user.
            runAsUser: 0
            {{- if not .Values.sysAdmin }}
            allowPrivilegeEscalation: false
            {{- end }}
            readOnlyRootFilesystem: true
            # The default profiles keep a container from reading other processes under /proc.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            # Some runtimes' default filters refuse bpf or perf_event_open.
            seccompProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                # lsprofd.service explains each of these.
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                {{- if .Values.sysAdmin }}
                - SYS_ADMIN
                {{- end }}
                # Linux 5.10 charges BPF maps to RLIMIT_MEMLOCK, which a pod's spec cannot raise.
                - SYS_RESOURCE
          volumeMounts:
            - name: configuration
              mountPath: /etc/lsprofd
              readOnly: true
            {{- if $credentials }}
            - name: credentials
              mountPath: /etc/lsprofd-credentials
              readOnly: true
            {{- end }}
            - name: state
              mountPath: /var/lib/lsprofd
      volumes:
        - name: configuration
          configMap:
            name: {{ include "lsprofd.name" . | quote }}
        {{- if $credentials }}
        - name: credentials
          projected:
            # 0400
            defaultMode: 256
            sources:
              {{- range $file, $source := $credentials }}
              - secret:
                  name: {{ $source.secret | quote }}
                  items:
                    - key: {{ $source.key | quote }}
                      path: {{ $file }}
              {{- end }}
        {{- end }}
        - name: state
          hostPath:
            path: {{ toJson .Values.stateHostPath }}
            type: DirectoryOrCreate
