"""The command line and HTTP service. Its modules are private: the commands and routes are the interface."""
