"""The folder of files that a command leaves behind."""
