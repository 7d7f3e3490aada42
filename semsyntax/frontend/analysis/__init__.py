"""What the model's graph allows: orders, covariance blocks and shortcuts."""
