"""`efvs run`: replays a recording through the pipeline, and writes a video, a bag, a summary and a report."""
