{{- if not .Values.kserve.only }}
apiVersion: v1
kind: Service
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "oarlock.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
    {{- with include "oarlock.grpcPort" . }}
    - {name: grpc, port: {{ . }}, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    {{- end }}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "oarlock.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "ingress.host is needed for an Ingress" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "oarlock.name" $ }}, port: {name: http}}
{{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oarlock.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}{{ if include "oarlock.grpcPort" . }}, {port: grpc}{{ end }}]
      from:
        - podSelector:
            matchLabels:
              {{- include "oarlock.testSelector" . | nindent 14 }}
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
