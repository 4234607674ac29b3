"""Reading the file that the user has, and writing results safely."""

from posterity.io.keys import suggest_keys
from posterity.io.reading import Reading, read_file, tidy
from posterity.io.writing import table_text, whole_file, write_table

__all__ = ["Reading", "read_file", "suggest_keys", "table_text", "tidy", "whole_file", "write_table"]
