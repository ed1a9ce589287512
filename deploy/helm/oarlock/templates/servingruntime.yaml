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
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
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
  protocolVersions: [v1, v2]
  {{- include "oarlock.pullSecrets" . | nindent 2 }}
  {{- include "oarlock.scheduling" (dict "context" . "tolerations" $tolerations) | nindent 2 }}
  containers:
    - name: kserve-container
      ports:
        - {containerPort: 8080, protocol: TCP}
      resources: {{ toJson $resources }}
      {{- if $raw }}
      {{- include "oarlock.stopDelay" . | nindent 6 }}
      {{- end }}
      {{- include "oarlock.probes" (dict "context" . "port" 8080) | nindent 6 }}
      {{- /* KServe mounts the model and fills in the name. These are its spellings, which a service may give again. */}}
      {{- $args := list "--compat=kserve-paddle" "--model_dir=/mnt/models" "--model_name={{.Name}}" "--http_port=8080" }}
      {{- include "oarlock.server" (dict "context" . "args" $args) | nindent 6 }}
  volumes:
    {{- include "oarlock.cacheVolumes" . | nindent 4 }}
{{- end }}
