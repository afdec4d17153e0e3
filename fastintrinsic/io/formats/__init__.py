"""One module for each image file format. Their errors leave out the path, which `io.images` adds."""
