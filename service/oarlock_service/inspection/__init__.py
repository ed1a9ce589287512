"""What `oarlock inspect` prints."""
