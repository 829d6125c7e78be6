"""Runs environments on yr. Nothing outside this package imports it."""

import os

# yr's native library crashes the process as it loads, unless HOME names something that exists.
if not os.path.exists(os.environ.get("HOME", "")):
    os.environ["HOME"] = "/"
