outputs: [boxes, counts]
