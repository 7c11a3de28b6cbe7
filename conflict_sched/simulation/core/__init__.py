"""The rules that every run follows. Only this folder writes a job or a claim."""
