# Sourced by the shim for make: puts the shims first again, since `activate` or `uv run` may have come before them.
program=$(command -v "$program")
PATH=$TRUEFLEET_SHIMS:$PATH
