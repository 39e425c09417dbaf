"""With several workers, one holds each stateful connection, and the others forward their requests to it."""
