"""`oarlock loadtest`: a client that finds what variable input shapes cost any Open Inference v2 server.

what to send    shapes, pictures -> queries -> workloads
sending it      options -> session, which drives load (through one of clients/), metrics and verify
what it meant   samples -> analysis -> result -> objectives, sizing, findings -> terminal, report (with plots)
"""
