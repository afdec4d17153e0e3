"""Images, video, frame sources and atomic writes."""
