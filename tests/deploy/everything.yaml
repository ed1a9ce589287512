# Every optional part of the chart, on a GPU.
image: {pullSecrets: [registry]}
models:
  initContainer: {image: fetcher, command: [fetch, /models]}
  hub: [hf://owner/name]
  pipelines:
    ocr: {task: ocr, detector: name, recognizer: reader}
  watch: true
resources:
  requests: {cpu: 1500m, memory: 3Gi}
  limits: {memory: 3Gi}
gpu: {enabled: true, precision: fp16, memoryLimit: 8GiB, runtimeClassName: nvidia}
cache: {existingClaim: kernels}
apiKey: {existingSecret: oarlock-key}
extraArgs: [--max-queue, 128]
extraEnv: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}]
autoscaling: {metric: saturation}
podLabels: {team: vision}
grpc: {enabled: true}
ingress: {enabled: true, className: nginx, host: oarlock.example.com, tlsSecret: certificate}
networkPolicy: {enabled: true}
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
kserve: {servingRuntime: true}
loadTest: {picturesClaim: samples}
