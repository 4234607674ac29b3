"""The kinds of model, each behind the interface in `interface.py`."""
