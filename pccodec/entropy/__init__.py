"""Range coding with integer frequencies."""
