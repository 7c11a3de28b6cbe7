"""A Kubernetes cluster on this machine: real servers, made-up nodes and a stand-in for kubelets."""
