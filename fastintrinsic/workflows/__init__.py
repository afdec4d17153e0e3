"""Whole jobs, from input files to output folders, as the commands run them."""
