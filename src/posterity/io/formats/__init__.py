"""From the bytes of each kind of file to a raw table."""
