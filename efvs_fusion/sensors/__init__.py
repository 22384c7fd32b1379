"""The sensor front end: decoding, stream monitoring and synchronization."""
