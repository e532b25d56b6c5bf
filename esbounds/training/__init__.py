"""What networks and policies share in training: the run's folder, the stages and the epochs."""
