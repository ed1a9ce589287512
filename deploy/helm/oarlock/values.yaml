image:
  # Build the Dockerfile, and push it where the cluster can pull it.
  repository: oarlock
  # By default the chart's appVersion followed by -cpu, or by -cuda with gpu.enabled.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Without any of these, the demo model is served. `hub` can be combined with either of the first two.
models:
  # A volume claim that holds a model folder, or a folder of them. Several replicas need ReadOnlyMany.
  existingClaim: ""
  subPath: ""
  # Or a container that fills /models before the server starts: its image, command, args and env.
  initContainer: {}
  # Such as hf://PaddlePaddle/PP-OCRv5_mobile_det. Each pod downloads them when it starts.
  hub: []
  # Pipelines over these models, by name. Each holds what its oarlock.yaml would:
  #   ocr: {task: ocr, detector: PP-OCRv5_mobile_det, recognizer: PP-OCRv5_mobile_rec}
  pipelines: {}
  # Serve the only model under this name.
  name: ""
  # Follow changes to the folders.
  watch: false

# The server's threads follow the CPU limit, or else the request. Its --memory-limit is 2/3 of the memory limit.
resources:
  requests:
    cpu: 2
    memory: 2Gi
  limits:
    memory: 2Gi

gpu:
  enabled: false
  precision: fp32
  # --gpu-memory-limit, such as 8GiB. Empty for the whole GPU.
  memoryLimit: ""
  # Added to startupSeconds for each hub model and once for a volume, since TensorRT builds its engines at start-up.
  engineBuildSeconds: 1500
  runtimeClassName: ""
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

# Compiled GPU kernels and hub downloads. Without a claim they last as long as the pod.
cache:
  existingClaim: ""

apiKey:
  existingSecret: ""
  key: api-key

# More options of `oarlock serve`, and more environment, such as HF_TOKEN.
extraArgs: []
extraEnv: []

# How long downloading, loading and warming the models may take.
startupSeconds: 300
shutdown:
  # The pod keeps serving this long after it is told to stop, while load balancers forget it.
  delaySeconds: 5
  # Then it has this long to finish what it accepted. Keep it above the server's --body-timeout of 60.
  drainSeconds: 90

# Used only without autoscaling.
replicaCount: 2
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  # cpu needs only the metrics server. saturation and queueWait predict latency better, and suit a GPU, but need
  # the Prometheus adapter: see deploy/prometheus-adapter.yaml.
  metric: cpu
  # For cpu and saturation.
  targetPercent: 70
  targetQueueWaitMilliseconds: 50

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Replicas are spread over each of these where the cluster allows.
topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
serviceAccountName: ""

service:
  type: ClusterIP
  port: 8000
  annotations: {}

# The Open Inference Protocol over gRPC, on a second port of the Service. With `kserve`, a second runtime, NAME-grpc.
grpc:
  enabled: false
  port: 8001

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Raise the controller's body limit here: tensors are large.
  annotations: {}

networkPolicy:
  enabled: false
  # Who may connect, besides the load test. Include your ingress controller and Prometheus.
  from:
    - podSelector: {}

monitoring:
  # These two need the Prometheus operator. Its selectors often ask for a label, such as `release`.
  serviceMonitor: false
  alerts: false
  labels: {}
  # A ConfigMap that Grafana's side-car loads.
  dashboard: false
  interval: 15s
  p99AlertSeconds: 2

kserve:
  # Adds a ServingRuntime named like the release, with this chart's image, limits and GPU settings.
  servingRuntime: false
  # Leaves out everything else.
  only: false
  # Set this if KServe runs without Knative. The runtime then gets the GPU toleration and shutdown.delaySeconds, which
  # Knative refuses.
  rawDeployment: false

# `helm test` runs `oarlock loadtest` against the Service.
loadTest:
  # By default models.name, or else the first pipeline, the first hub model if there is no volume, or the demo.
  model: ""
  # Send pictures that the test draws, in place of tensors. A pipeline always gets pictures, and a hub model does
  # unless args is set.
  pictures: false
  # Or send the pictures and PDFs on this volume claim.
  picturesClaim: ""
  # The other options of `oarlock loadtest`. By default, for tensors and for pictures:
  # args: [--shape, "image=1,3,64:640:32,64:640:32", --requests, "200", --concurrency, "4", --max-p99, "2000"]
  # args: [--requests, "24", --concurrency, "2", --verify]
