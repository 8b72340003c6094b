"""What a technician does: scan, review, release."""
