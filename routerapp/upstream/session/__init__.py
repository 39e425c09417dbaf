"""One conversation with a server, over any transport and in either era."""
