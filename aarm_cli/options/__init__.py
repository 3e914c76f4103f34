"""Groups of options that commands share, and the objects that they stand for.

The library is imported inside methods, so that `aarm --help` stays quick.
"""
