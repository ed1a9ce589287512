{{- if and .Values.models.pipelines (not .Values.kserve.only) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "oarlock.name" . }}-pipelines
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
data:
  {{- range $name, $settings := .Values.models.pipelines }}
  {{ printf "%s.yaml" $name | quote }}: {{ toYaml $settings | quote }}
  {{- end }}
{{- end }}
