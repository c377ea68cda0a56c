"""Where and with what a job runs."""
