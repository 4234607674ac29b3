"""Self-contained HTML pages. `page` writes one; the other modules say what each kind holds."""
