apiVersion: v1
kind: List
items:
- kind: Pod
  metadata: {name: web, namespace: shop, creationTimestamp: "2024-03-01T08:00:00Z", labels: {app: web}}
  spec:
    priority: 1000
    nodeSelector: {topology.kubernetes.io/zone: east}
    containers:
    - resources: {requests: {cpu: 500m, memory: 512Mi}}
  status: {phase: Running, startTime: "2024-03-01T08:00:02Z"}
- kind: Pod
  metadata: {name: train, namespace: lab, creationTimestamp: "2024-03-01T08:05:00Z"}
  spec:
    schedulerName: batch-scheduler
    restartPolicy: Never
    containers:
    - resources: {requests: {cpu: "2"}, limits: {memory: 8Gi, nvidia.com/gpu: "1"}}
  status:
    phase: Succeeded
    startTime: "2024-03-01T08:06:00Z"
    containerStatuses:
    - state: {terminated: {finishedAt: "2024-03-01T09:06:00Z"}}
- kind: Pod
  metadata: {name: waiting, namespace: lab, creationTimestamp: "2024-03-01T09:00:00Z"}
  spec:
    containers:
    - resources: {requests: {cpu: "64"}}
  status: {phase: Pending}
