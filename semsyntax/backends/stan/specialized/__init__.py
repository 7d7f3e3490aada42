"""One model's own Stan program, which is written to be read: its text, its export and its run."""
