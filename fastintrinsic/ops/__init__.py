"""Array functions that validate their input and spread kernels over threads."""
