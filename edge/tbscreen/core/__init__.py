"""Records, the integer posterior, grading and errors. Standard library only."""
