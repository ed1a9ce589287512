{{- if or .Values.kserve.servingRuntime .Values.kserve.only }}
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  {{- include "oarlock.metadata" . | nindent 2 }}
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  # Not chosen automatically: an InferenceService moves over by naming this runtime.
  supportedModelFormats:
    - {name: paddle, version: "2", autoSelect: false}
    - {name: paddle, version: "3", autoSelect: false}
  protocolVersions: [v1, v2]
  {{- include "oarlock.pullSecrets" . | nindent 2 }}
  {{- include "oarlock.scheduling" . | nindent 2 }}
  containers:
    - name: kserve-container
      ports:
        - {containerPort: 8080, protocol: TCP}
      {{- /* KServe mounts the model, and fills in the InferenceService's name. */}}
      {{- include "oarlock.server" (dict "context" . "args" (list "/mnt/models" "--model-name={{.Name}}") "port" 8080) | nindent 6 }}
  volumes:
    {{- include "oarlock.cacheVolumes" . | nindent 4 }}
{{- end }}
