"""The process that does an environment's work, inside its sandbox.

It travels as a zip and runs on a bare interpreter, so it imports only the standard library and,
relatively, itself. It takes plain options and knows no dialects.
"""
