"""The gRPC transport. It is imported only with `--grpc-port`, since grpcio is an extra."""
