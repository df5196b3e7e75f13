"""Examples that are made of files, which are decoded only once each has its split."""
