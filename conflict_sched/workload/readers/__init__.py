"""One module a format. Each has `read(path, settings)`, and is listed in `workload.formats`."""
