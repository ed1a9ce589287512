{{- if not .Values.kserve.only }}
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
            - {{ printf "--model=%s" .Values.loadTest.model | quote }}
            {{- range .Values.loadTest.args }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "oarlock.apiKey" . | default "[]" | nindent 12 }}
          resources:
            requests: {cpu: 1, memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{- end }}
