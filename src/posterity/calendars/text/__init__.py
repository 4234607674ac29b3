"""Times in words: how files and options spell them, and how calendars are described."""
