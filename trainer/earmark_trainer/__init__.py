"""The job that trains, evaluates and publishes model versions."""
