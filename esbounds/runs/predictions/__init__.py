"""Running a certified predictor on new inputs."""
