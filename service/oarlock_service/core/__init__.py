"""The one way to run a request. Nothing here knows a transport, a protocol or a task."""
