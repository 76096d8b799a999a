# docs/rollout.md explains these. values.schema.json refuses any other name.

image:
  # The name in the archive of `make image`. Give your registry's, unless each node has loaded that.
  repository: localhost/lsprofd
  # By default the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where to push. Without it, or an OTLP endpoint in env, profiles are only kept on each node.
url: ""
# pyroscope, ingest, parca, parca-grpc, otlp, otlp-grpc or pprof.
protocol: pyroscope
tenant: ""
username: ""

# Each names a Secret in the release's namespace, and a key in it. A Secret may change at any time.
credentials:
  # For basic authentication, with username.
  password: {secret: "", key: password}
  # A bearer token.
  token: {secret: "", key: token}
  # More headers, one NAME: VALUE on a line.
  headers: {secret: "", key: headers}
  # The authorities to trust in place of the image's.
  ca: {secret: "", key: ca.crt}
  clientCertificate: {secret: "", key: tls.crt, privateKey: tls.key}
  # With this token, the metrics port also serves the history as a page.
  pageToken: {secret: "", key: token}

# Added to every profile, such as {cluster: eu-1}.
labels: {}

# Any other key of lsprofd.conf. A repeatable key takes a list.
#   frequency: 49
#   exclude-service: [kube-system/*, vault/*]
config: {}

# Rules name the processes that they match, and the first value for a label wins.
#   - name: billing
#     match: {namespace: shop, exe: [python3*, gunicorn]}
#     service: billing
#     labels: {team: payments}
#     rename: {host: node}
rules: []

# As in a container's spec, for OTEL_EXPORTER_OTLP_* or https_proxy. NODE_NAME is already set.
env: []
envFrom: []

metrics:
  port: 9474
  # The prometheus.io/* annotations. A PodMonitor takes their place.
  annotations: true
  podMonitor:
    enabled: false
    # What your Prometheus selects PodMonitors by.
    labels: {}
    # By default that of Prometheus.
    interval: ""

# The node's folder for history, which outlasts the pod and the release. It is not /var/lib/lsprofd,
# which belongs to a packaged lsprofd.
stateHostPath: /var/lib/lsprofd-pod

resources:
  requests:
    # On a busy node this is all that the daemon gets, so it has to cover the cost.
    cpu: 100m
    memory: 192Mi
  limits:
    # Above the daemon's 128M and 512K per CPU, and the 512M that readers of files share.
    memory: 1Gi

# CAP_SYS_ADMIN is needed only on nodes whose kernel.perf_event_paranoid is above 2.
sysAdmin: true

tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
# Only for admission policies that go by it. No token is mounted.
serviceAccountName: ""
podLabels: {}
podAnnotations: {}
# How many nodes restart at once in an upgrade.
maxUnavailable: 10%
