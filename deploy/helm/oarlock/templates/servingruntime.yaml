{{- if or .Values.kserve.servingRuntime .Values.kserve.only }}
{{- /*
KServe merges an InferenceService's resources into these key by key, and keeps the arguments. So the server reads its
cores and memory from its cgroup, and only limits are set: Kubernetes then requests whatever the limits come to be.
*/}}
{{- $resources := include "oarlock.resources" . | fromJson }}
{{- $limits := merge $resources.limits (dict "cpu" (include "oarlock.cores" .)) }}
{{- $resources = dict "limits" $limits "requests" (omit $resources.requests "cpu" "memory") }}
{{- /* Knative refuses tolerations unless they are enabled, so it gets only those that the user has written. */}}
{{- $raw := .Values.kserve.rawDeployment }}
{{- $usual := dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule" }}
{{- $tolerations := include "oarlock.tolerations" . | fromJsonArray }}
{{- if not (or $raw (has $usual .Values.tolerations)) }}{{ $tolerations = without $tolerations $usual }}{{ end }}
{{- /* Knative allows one port, and sends the probes there too. So gRPC has a runtime of its own. */}}
{{- range $grpc := empty (include "oarlock.grpcPort" .) | ternary (list false) (list false true) }}
{{- with $ }}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: {{ include "oarlock.name" . }}{{ if $grpc }}-grpc{{ end }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
    {{- if not $raw }}
    serving.knative.dev/progress-deadline: {{ include "oarlock.rolloutSeconds" . }}s
    {{- end }}
  # Not chosen automatically: an InferenceService moves over by naming this runtime.
  supportedModelFormats:
    - {name: paddle, version: "2", autoSelect: false}
    - {name: paddle, version: "3", autoSelect: false}
  protocolVersions: [v1, v2{{ if $grpc }}, grpc-v2{{ end }}]
  {{- include "oarlock.pullSecrets" . | nindent 2 }}
  {{- include "oarlock.scheduling" (dict "context" . "tolerations" $tolerations) | nindent 2 }}
  containers:
    - name: kserve-container
      ports:
        {{- if $grpc }}
        - {name: h2c, containerPort: 8081, protocol: TCP}
        {{- else }}
        - {containerPort: 8080, protocol: TCP}
        {{- end }}
      resources: {{ toJson $resources }}
      {{- if $raw }}
      {{- include "oarlock.stopDelay" . | nindent 6 }}
      {{- end }}
      {{- include "oarlock.probes" (dict "context" . "port" (ternary 8081 8080 $grpc) "grpc" $grpc) | nindent 6 }}
      {{- /* KServe mounts the model and fills in the name. These are its spellings, which a service may give again. */}}
      {{- $args := list "--compat=kserve-paddle" "--model_dir=/mnt/models" "--model_name={{.Name}}" "--http_port=8080" }}
      {{- if $grpc }}{{ $args = append $args "--grpc-port=8081" }}{{ end }}
      {{- include "oarlock.server" (dict "context" . "args" $args) | nindent 6 }}
  volumes:
    {{- include "oarlock.cacheVolumes" . | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
