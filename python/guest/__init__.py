"""Runs one untrusted Python program in a fresh process.

`program`, `calls` and `values` run the program, and work in any Python, WebAssembly included.
`service`, `templates` and `folders` run in the resident. The rest runs in the template and in the Guests that it forks.
"""
