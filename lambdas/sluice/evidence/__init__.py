"""The proof that the main job lost and changed nothing: verify, repair and the hourly reports."""
