"""One router for each part of the API. `http/app.py` lists them."""
