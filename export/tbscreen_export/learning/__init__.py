"""Training a smear detector from boxes, and adapting one to a site from labelled slides."""
