# Profiles every process of every node. It only reads them: `latency` and `leaks` need the
# capabilities of debug-profile.json.
apiVersion: v1
kind: Namespace
metadata:
  name: sonde
  labels:
    pod-security.kubernetes.io/enforce: privileged # the lower levels forbid hostPID
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sonde
  namespace: sonde
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sonde}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sonde}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9435"}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      tolerations: [{operator: Exists}]
      containers:
        - name: sonde
          image: sonde # where you have pushed it
          args: [profile, --hz, "19", --listen, "0.0.0.0:9435"]
          ports: [{name: http, containerPort: 9435}]
          readinessProbe: {httpGet: {path: /metrics, port: http}}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi} # BPF maps count too
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined} # the default one hides other profiles' processes
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE # reads other processes' maps and memory
                - DAC_READ_SEARCH # and their files
                - SYSLOG # names kernel frames
                - SETUID # lets the listener become nobody
                - SETGID
