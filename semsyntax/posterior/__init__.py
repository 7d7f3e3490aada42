"""What is computed from the draws."""
