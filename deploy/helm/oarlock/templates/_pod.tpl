{{/* What the Deployment, the ServingRuntime and the load test share. All of it meets the `restricted` level. */}}

{{- define "oarlock.containerSecurity" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "oarlock.image" -}}
{{- $tag := printf "%s-%s" .Chart.AppVersion (ternary "cuda" "cpu" .Values.gpu.enabled) -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default $tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  {{- include "oarlock.containerSecurity" . | nindent 2 }}
{{- end }}

{{- define "oarlock.pullSecrets" -}}
imagePullSecrets:
  {{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- else }} []
  {{- end }}
{{- end }}

{{- define "oarlock.pod" -}}
{{ include "oarlock.pullSecrets" . }}
# A Service named oarlock would otherwise put OARLOCK_PORT=tcp://... in the environment.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
{{- end }}

{{- define "oarlock.tolerations" -}}
{{ concat .Values.tolerations (ternary .Values.gpu.tolerations list .Values.gpu.enabled) | default list | toJson }}
{{- end }}

{{/* Takes the chart's `context` and the `tolerations`. What is empty is left out, since Knative refuses even that. */}}
{{- define "oarlock.scheduling" -}}
{{- $values := .context.Values }}
{{- range $key, $value := dict "nodeSelector" $values.nodeSelector "affinity" $values.affinity "tolerations" .tolerations }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "oarlock.apiKey" -}}
{{- with .Values.apiKey.existingSecret -}}
- name: OARLOCK_API_KEY
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.apiKey.key }}}
{{- end }}
{{- end }}

{{- define "oarlock.cacheVolumes" -}}
- {name: tmp, emptyDir: {}}
- name: cache
  {{- with .Values.cache.existingClaim }}
  persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- end }}

{{- define "oarlock.resources" -}}
{{- $gpu := ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict .Values.gpu.enabled }}
{{- merge (deepCopy .Values.resources) $gpu | toJson }}
{{- end }}

{{- define "oarlock.stopDelay" -}}
lifecycle:
  preStop:
    exec: {command: [sleep, {{ quote .Values.shutdown.delaySeconds }}]}
{{- end }}

{{/* Takes the chart's `context`, the `port`, and whether that speaks `grpc`. */}}
{{- define "oarlock.probes" -}}
{{- $ready := printf "httpGet: {path: /v2/health/ready, port: %d}" .port }}
{{- $live := printf "httpGet: {path: /v2/health/live, port: %d}" .port }}
{{- if .grpc }}
{{- $ready = printf "grpc: {port: %d}" .port }}
{{- $live = printf "tcpSocket: {port: %d}" .port }}
{{- end -}}
startupProbe:
  {{ $ready }}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (include "oarlock.startupSeconds" .context) 2 }}
readinessProbe:
  {{ $ready }}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  {{ $live }}
  periodSeconds: 10
  timeoutSeconds: 5
{{- end }}

{{/* The server's image, command and environment, up to its volume mounts. Takes the chart's `context` and the first `args`. */}}
{{- define "oarlock.server" -}}
{{- $args := .args }}
{{- with .context -}}
{{ include "oarlock.image" . }}
args:
  - serve
  {{- range $args }}
  - {{ quote . }}
  {{- end }}
  - --host=0.0.0.0
  - --log-format=json
  {{- if .Values.gpu.enabled }}
  # Never auto: a pod that has lost its GPU must fail, rather than serve slowly.
  - --device=cuda
  {{- if ne .Values.gpu.precision "fp32" }}
  - --precision={{ .Values.gpu.precision }}
  {{- end }}
  {{- with .Values.gpu.memoryLimit }}
  - --gpu-memory-limit={{ . }}
  {{- end }}
  {{- else }}
  - --device=cpu
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - {name: XDG_CACHE_HOME, value: /cache}
  {{- include "oarlock.apiKey" . | nindent 2 }}
  {{- range .Values.extraEnv }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: cache, mountPath: /cache}
{{- end }}
{{- end }}
