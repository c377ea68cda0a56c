"""The truncation policy: which cells, which grade and how many latents give the least error within a budget."""
