"""The Python function behind each command. They join the work of the layers below with its reports."""
