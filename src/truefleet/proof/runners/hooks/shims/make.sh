# Sourced by the shim for make: puts the shims first again, since `activate` or `uv run` may have come before them.
# A version manager's shim may then come back here, in the same process, and must not be sent round again.
if [ "$TRUEFLEET_MAKE" != $$ ]; then
    program=$(command -v "$program")
    export TRUEFLEET_MAKE=$$ PATH="$TRUEFLEET_SHIMS:$PATH"
fi
