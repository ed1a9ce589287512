{{- if not .Values.kserve.only }}
{{- $metadata := merge (include "oarlock.metadata" . | fromYaml) (dict "labels" .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: oarlock
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.monitoring.interval }}
      {{- with .Values.apiKey.existingSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: {{ quote $.Values.apiKey.key }}}
      {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- .Files.Get "files/alerts.yaml"
    | replace "SERIES" (include "oarlock.series" .)
    | replace "P99_SECONDS" (toString .Values.monitoring.p99AlertSeconds)
    | replace "MEMORY_BYTES" (include "oarlock.memoryBytes" .)
    | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $index, $panel := (.Files.Get "files/panels.yaml" | replace "SERIES" (include "oarlock.series" .) | fromYaml).panels }}
{{- $targets := list }}
{{- range $legend, $query := $panel.queries }}
{{- $targets = append $targets (dict "refId" (printf "Q%d" (len $targets)) "expr" $query "legendFormat" $legend) }}
{{- end }}
{{- $place := dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)) }}
{{- $format := dict "defaults" (dict "unit" $panel.unit "min" 0) "overrides" list }}
{{- $panels = append $panels (dict "id" (add1 $index) "type" "timeseries" "title" $panel.title "datasource" $source "gridPos" $place "fieldConfig" $format "targets" $targets) }}
{{- end }}
{{- $title := printf "Oarlock: %s/%s" .Release.Namespace .Release.Name }}
{{- $variables := dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toJson }}
data:
  {{ .Release.Namespace }}-{{ include "oarlock.name" . }}.json: {{ dict "title" $title "uid" (sha1sum $title) "schemaVersion" 39 "refresh" "30s" "time" (dict "from" "now-1h" "to" "now") "templating" $variables "panels" $panels | toJson | quote }}
{{- end }}
{{- end }}
