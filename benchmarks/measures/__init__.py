"""The tables that run.py prints. Each is a function from `Settings` to lines of Markdown."""
