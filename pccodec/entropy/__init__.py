"""Range coding: through constriction for whole arrays, and compiled for models that learn value by value."""
