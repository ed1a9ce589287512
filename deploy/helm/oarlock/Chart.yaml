apiVersion: v2
name: oarlock
description: Serves PaddlePaddle models over REST, at any input shape
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
