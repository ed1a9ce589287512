{{/* Short enough for the suffixes that are added to it. */}}
{{- define "oarlock.name" -}}
{{ ternary .Release.Name (printf "%s-oarlock" .Release.Name) (contains "oarlock" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "oarlock.selector" -}}
app.kubernetes.io/name: oarlock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{- define "oarlock.testSelector" -}}
{{ include "oarlock.selector" . | replace "component: server" "component: load-test" }}
{{- end }}

{{- define "oarlock.labels" -}}
app.kubernetes.io/name: oarlock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "oarlock.metadata" -}}
name: {{ include "oarlock.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "oarlock.labels" . | nindent 2 }}
{{- end }}

{{/* The labels that the ServiceMonitor gives this release's series. */}}
{{- define "oarlock.series" -}}
namespace="{{ .Release.Namespace }}",job="{{ include "oarlock.name" . }}"
{{- end }}

{{- define "oarlock.memoryBytes" -}}
{{- $limit := .Values.resources.limits.memory }}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- mulf (regexFind "[0-9.]+" $limit) (get $units (regexFind "[A-Za-z]+" $limit)) | int64 }}
{{- end }}

{{- define "oarlock.cores" -}}
{{- $cpu := .Values.resources.limits.cpu | default .Values.resources.requests.cpu | toString }}
{{- divf (trimSuffix "m" $cpu) (ternary 1000 1 (hasSuffix "m" $cpu)) | ceil | int }}
{{- end }}

{{/* A model's own oarlock.yaml can choose TensorRT, unseen by the chart, so every GPU pod gets time for the builds. */}}
{{- define "oarlock.startupSeconds" -}}
{{- $builds := or .Values.gpu.enabled (contains "tensorrt" (toJson (list .Values.extraArgs .Values.extraEnv))) }}
{{- $models := add (len .Values.models.hub) (ternary 1 0 (or .Values.models.existingClaim .Values.models.initContainer | empty | not)) }}
{{- add .Values.startupSeconds (ternary (mul (dig "engineBuildSeconds" 1500 .Values.gpu) (max 1 $models)) 0 $builds) }}
{{- end }}

{{/* With time to find a node and pull the image. */}}
{{- define "oarlock.rolloutSeconds" -}}
{{ add (include "oarlock.startupSeconds" .) 300 }}
{{- end }}

{{/* The Service's port for gRPC, or nothing. Under --reuse-values, older values have no `grpc`. */}}
{{- define "oarlock.grpcPort" -}}
{{- if (.Values.grpc).enabled }}{{ .Values.grpc.port | default 8001 }}{{ end }}
{{- end }}
