"""Find the data, name its patients and split them."""
