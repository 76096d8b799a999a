# Set the image and the URL, and then: kubectl apply -f packaging/daemonset.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: lsprofd
  labels:
    # The other levels refuse hostPID, hostPath and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lsprofd
  namespace: lsprofd
data:
  lsprofd.conf: |
    # Where to push. Without it, profiles are only kept on each node.
    #url = http://pyroscope.monitoring.svc:4040
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lsprofd
  namespace: lsprofd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lsprofd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lsprofd
    spec:
      # It shows the node's processes, and the container runtime's files through /proc/1/root.
      hostPID: true
      # Pods are named from those files, so the API server is never asked.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 15
      containers:
        - name: lsprofd
          # Built from packaging/Dockerfile.
          image: lsprofd:0.1.0
          # Pulling this bare name could fetch a stranger's image. Remove this line once the name
          # has your registry in it.
          imagePullPolicy: Never
          args:
            - --hostname=$(NODE_NAME)
            - --listen=:9474
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9474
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
          resources:
            requests:
              cpu: 20m
              memory: 192Mi
            # Above the daemon's 128M and 512K per CPU, and a reader's 512M.
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0
            # Without SYS_ADMIN, add allowPrivilegeEscalation: false. The two contradict each other.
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
              # lsprofd.service explains each.
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                # Remove it where kernel.perf_event_paranoid is 2 or lower.
                - SYS_ADMIN
                # Linux 5.10 needs this too, to raise RLIMIT_MEMLOCK for the BPF maps.
                #- SYS_RESOURCE
          volumeMounts:
            - name: configuration
              mountPath: /etc/lsprofd
              readOnly: true
            - name: state
              mountPath: /var/lib/lsprofd
      volumes:
        - name: configuration
          configMap:
            name: lsprofd
        # Windows that wait for the backend outlast the pod. A packaged lsprofd has another folder.
        - name: state
          hostPath:
            path: /var/lib/lsprofd-pod
            type: DirectoryOrCreate
