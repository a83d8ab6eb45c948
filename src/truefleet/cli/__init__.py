"""The command line: parse, call the API, render."""

import gc

gc.set_threshold(200_000)  # before any other import: start-up and a run make many objects, and few of them are garbage
