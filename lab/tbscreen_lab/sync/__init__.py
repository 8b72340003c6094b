"""The lab's side of sync: enrolling stations, taking in their records, and answering them."""
