"""HTTP: connections, what every request passes through, and the routes."""
