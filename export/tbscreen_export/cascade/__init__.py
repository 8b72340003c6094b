"""Training the SVM cascade, and building and measuring the built-in auramine bundle."""
