"""`oarlock loadtest`: a client that finds what variable input shapes cost any Open Inference v2 server.

what to send    shapes -> bodies -> workloads
sending it      plan -> session, which drives load (through client), metrics and verify
what it meant   samples -> analysis -> result -> findings -> terminal, report (with plots)
"""
