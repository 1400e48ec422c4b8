"""The resident: the one process that Guesthouse keeps in a sandbox. It uses only the standard library of Python 3.8."""
