{{- if not .Values.kserve.only }}
{{- $models := .Values.models }}
{{- if and $models.existingClaim $models.initContainer }}
{{- fail "models.existingClaim and models.initContainer both fill /models: set only one" }}
{{- end }}
{{- if and $models.name $models.pipelines }}
{{- fail "models.name names the only model, and a pipeline needs several: name the pipeline in models.pipelines" }}
{{- end }}
{{- $mounted := or $models.existingClaim $models.initContainer }}
{{- $args := concat (ternary (list "/models") list (not (empty $mounted))) $models.hub }}
{{- range $name, $_ := $models.pipelines }}{{ $args = append $args (printf "/pipelines/%s" $name) }}{{ end }}
{{- if $models.name }}{{ $args = append $args (printf "--model-name=%s" $models.name) }}{{ end }}
{{- if $models.watch }}{{ $args = append $args "--watch" }}{{ end }}
{{- /* A cgroup does not show a CPU request, so the server is told its share. */}}
{{- $cores := include "oarlock.cores" . }}
{{- $budget := div (mul (include "oarlock.memoryBytes" .) 2) 3 }}
{{- $args = concat $args (list "--port=8000" (printf "--threads=%s" $cores) (printf "--memory-limit=%d" $budget)) }}
{{- if not .Values.gpu.enabled }}{{ $args = append $args (printf "--workers=%s" $cores) }}{{ end }}
{{- $grpc := include "oarlock.grpcPort" . }}
{{- if $grpc }}{{ $args = append $args "--grpc-port=8001" }}{{ end }}
{{- /* A change to a pipeline replaces the pods. */}}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with $models.pipelines }}{{ $_ := set $annotations "checksum/pipelines" (toJson . | sha256sum) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  progressDeadlineSeconds: {{ include "oarlock.rolloutSeconds" . }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "oarlock.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "oarlock.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "oarlock.pod" . | nindent 6 }}
      {{- include "oarlock.scheduling" (dict "context" . "tolerations" (include "oarlock.tolerations" . | fromJsonArray)) | nindent 6 }}
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote .Values.gpu.runtimeClassName }}
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds }}
      topologySpreadConstraints:
        {{- range .Values.topologyKeys }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "oarlock.selector" $ | nindent 14 }}
        {{- end }}
      {{- with $models.initContainer }}
      {{- $mounts := list (dict "name" "models" "mountPath" "/models") (dict "name" "tmp" "mountPath" "/tmp") }}
      {{- $security := include "oarlock.containerSecurity" $ | fromYaml }}
      initContainers:
        - {{ merge (deepCopy .) (dict "name" "fetch-models" "volumeMounts" $mounts "securityContext" $security) | toJson }}
      {{- end }}
      containers:
        - name: oarlock
          ports:
            - {name: http, containerPort: 8000}
            {{- if $grpc }}
            - {name: grpc, containerPort: 8001}
            {{- end }}
          resources: {{ include "oarlock.resources" . }}
          {{- include "oarlock.stopDelay" . | nindent 10 }}
          {{- include "oarlock.probes" (dict "context" . "port" 8000) | nindent 10 }}
          {{- include "oarlock.server" (dict "context" . "args" $args) | nindent 10 }}
            {{- if $mounted }}
            - {name: models, mountPath: /models, readOnly: true, subPath: {{ quote $models.subPath }}}
            {{- end }}
            {{- if $models.pipelines }}
            - {name: pipelines, mountPath: /pipelines, readOnly: true}
            {{- end }}
      volumes:
        {{- include "oarlock.cacheVolumes" . | nindent 8 }}
        {{- if $models.existingClaim }}
        - name: models
          persistentVolumeClaim: {claimName: {{ quote $models.existingClaim }}, readOnly: true}
        {{- else if $mounted }}
        - {name: models, emptyDir: {}}
        {{- end }}
        {{- with $models.pipelines }}
        - name: pipelines
          configMap:
            name: {{ include "oarlock.name" $ }}-pipelines
            items:
              {{- range $name, $_ := . }}
              - {key: {{ printf "%s.yaml" $name | quote }}, path: {{ printf "%s/oarlock.yaml" $name | quote }}}
              {{- end }}
        {{- end }}
{{- end }}
