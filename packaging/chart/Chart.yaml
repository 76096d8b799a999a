apiVersion: v2
name: lsprofd
description: A continuous profiler on each Linux node
type: application
version: 0.1.0
appVersion: 0.1.0
# For securityContext.appArmorProfile.
kubeVersion: ">=1.30.0-0"
