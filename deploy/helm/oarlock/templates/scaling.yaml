{{- if not .Values.kserve.only }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "oarlock.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "oarlock.name" $ }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- if eq .metric "cpu" }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetPercent }}}
    {{- else if eq .metric "saturation" }}
    - type: Pods
      pods:
        metric: {name: oarlock_worker_saturation}
        target: {type: AverageValue, averageValue: {{ mul .targetPercent 10 }}m}
    {{- else }}
    - type: Pods
      pods:
        metric: {name: oarlock_queue_wait_seconds}
        target: {type: AverageValue, averageValue: {{ int .targetQueueWaitMilliseconds }}m}
    {{- end }}
{{- end }}
{{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "oarlock.selector" . | nindent 6 }}
{{- end }}
{{- end }}
