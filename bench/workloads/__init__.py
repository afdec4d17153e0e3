"""One module per area; each registers its workloads on import."""
