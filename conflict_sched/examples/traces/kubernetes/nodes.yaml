apiVersion: v1
kind: NodeList
items:
- metadata:
    name: east-1
    labels: {topology.kubernetes.io/zone: east}
  status:
    allocatable: {cpu: 3900m, memory: 15Gi, pods: "110"}
- metadata:
    name: west-1
    labels: {topology.kubernetes.io/zone: west, nvidia.com/gpu.product: T4}
  status:
    allocatable: {cpu: "8", memory: 32768Mi, nvidia.com/gpu: "1", pods: "110"}
