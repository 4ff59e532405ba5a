{{- include "topology-guard.prepare" . }}
{{- /* Only against a cluster, where the list has a result: helm template and helm lint must work with no values. */}}
{{- if and .Release.IsInstall (hasPrefix "registry.invalid/" (include "topology-guard.image" .)) }}
{{- if lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "" }}
{{- fail "image.repository is a placeholder. Install a released chart; or run make image IMAGE=REPOSITORY, and pass --set image.repository=REPOSITORY" }}
{{- end }}
{{- end }}
{{- $selector := include "topology-guard.selectorLabels" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
{{ include "topology-guard.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy:
    # On the host's network, a new pod cannot start beside the old one.
    rollingUpdate: {maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}, maxSurge: 1}
  template:
    metadata:
      labels: {{- merge (dict) $selector (.Values.podLabels | default dict) (include "topology-guard.labels" . | fromYaml) | toYaml | nindent 8 }}
      {{- $checksums := dict "checksum/config" (include "topology-guard.digest" .) }}
      annotations: {{- merge $checksums (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "topology-guard.serviceAccountName" . | quote }}
      {{- include "topology-guard.podSpec" . | nindent 6 }}
      # A pod that has been busy waits for up to 100 seconds until the API server has dropped its connections.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 130 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
      {{- range .Values.topologySpreadConstraints }}
        - {{ merge (deepCopy .) (ternary (dict) (dict "labelSelector" (dict "matchLabels" $selector)) (hasKey . "labelSelector")) | toJson }}
      {{- else }}
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ toJson $selector }}}
      {{- end }}
      {{- end }}
      containers:
        - name: webhook
          {{- include "topology-guard.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/topology-guard/config/config.yaml
            - --cert-dir=/etc/topology-guard/tls
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --metrics-bind-address=:{{ .Values.metrics.port }}
            - --health-probe-bind-address=:{{ .Values.health.port }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            - {name: health, containerPort: {{ .Values.health.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 3
          volumeMounts:
            - {name: config, mountPath: /etc/topology-guard/config, readOnly: true}
            - {name: tls, mountPath: /etc/topology-guard/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "topology-guard.fullname" . | quote }}}
        - name: tls
          secret: {secretName: {{ include "topology-guard.secretName" . | quote }}}
