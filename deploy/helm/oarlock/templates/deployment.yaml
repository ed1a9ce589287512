{{- if not .Values.kserve.only }}
{{- $models := .Values.models }}
{{- if and $models.existingClaim $models.initContainer }}
{{- fail "models.existingClaim and models.initContainer both fill /models: set only one" }}
{{- end }}
{{- $mounted := or $models.existingClaim $models.initContainer }}
{{- $args := concat (ternary (list "/models") list (not (empty $mounted))) $models.hub }}
{{- if $models.name }}{{ $args = append $args (printf "--model-name=%s" $models.name) }}{{ end }}
{{- if $models.watch }}{{ $args = append $args "--watch" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "oarlock.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "oarlock.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "oarlock.pod" . | nindent 6 }}
      {{- include "oarlock.scheduling" . | nindent 6 }}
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
          {{- include "oarlock.server" (dict "context" . "args" $args "port" 8000) | nindent 10 }}
            {{- if $mounted }}
            - {name: models, mountPath: /models, readOnly: true, subPath: {{ quote $models.subPath }}}
            {{- end }}
      volumes:
        {{- include "oarlock.cacheVolumes" . | nindent 8 }}
        {{- if $models.existingClaim }}
        - name: models
          persistentVolumeClaim: {claimName: {{ quote $models.existingClaim }}, readOnly: true}
        {{- else if $mounted }}
        - {name: models, emptyDir: {}}
        {{- end }}
{{- end }}
