"""The three ways to carry messages: stdio, Streamable HTTP and the old HTTP+SSE."""
