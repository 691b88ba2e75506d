"""The `situated` command: flags in, one call to the library, text out."""
