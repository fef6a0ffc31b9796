"""The `bcde` command: arguments and files, and no modelling."""
