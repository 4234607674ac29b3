"""What the public calls return. Each method calls down to the loop over blocks."""
