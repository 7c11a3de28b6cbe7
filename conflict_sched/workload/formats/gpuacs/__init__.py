"""GPUACS's requests for pods and links."""
