"""The arithmetic of regressions that are mixed over autoregressive noise, a change or a cycle."""
