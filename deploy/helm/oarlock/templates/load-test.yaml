{{- if not .Values.kserve.only }}
{{- $test := .Values.loadTest }}
{{- $pipelines := .Values.models.pipelines | default dict | keys | sortAlpha }}
{{- $hub := list }}
{{- range .Values.models.hub }}{{ $hub = append $hub (regexReplaceAll "^hf://[^/]+/([^/@:]+).*$" . "${1}") }}{{ end }}
{{- $onlyHub := not (or .Values.models.existingClaim .Values.models.initContainer) }}
{{- $model := coalesce $test.model .Values.models.name (first $pipelines) (and $onlyHub (first $hub)) "shapes" }}
{{- $fromHub := or (has $model $hub) (and $hub (eq $model .Values.models.name)) }}
{{- $pictures := or $test.pictures $test.picturesClaim (has $model $pipelines) (and $fromHub (not (hasKey $test "args"))) }}
{{- $args := list "--shape" "image=1,3,64:640:32,64:640:32" "--requests" "200" "--concurrency" "4" "--max-p99" "2000" }}
{{- if $pictures }}{{ $args = list "--requests" "24" "--concurrency" "2" "--verify" }}{{ end }}
{{- $args = dig "args" $args $test }}
{{- if and $pictures (not (regexMatch "\"--(drawn-)?pictures" (toJson $args))) }}
{{- $args = prepend $args (empty $test.picturesClaim | ternary "--drawn-pictures" "--pictures=/pictures") }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "oarlock.name" . }}-load-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  template:
    metadata:
      labels:
        {{- include "oarlock.testSelector" . | nindent 8 }}
    spec:
      {{- include "oarlock.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: load-test
          {{- include "oarlock.image" . | nindent 10 }}
          args:
            - loadtest
            - http://{{ include "oarlock.name" . }}:{{ .Values.service.port }}
            - {{ printf "--model=%s" $model | quote }}
            {{- range $args }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "oarlock.apiKey" . | default "[]" | nindent 12 }}
          resources:
            requests: {cpu: 1, memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $test.picturesClaim }}
            - {name: pictures, mountPath: /pictures, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with $test.picturesClaim }}
        - name: pictures
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
        {{- end }}
{{- end }}
