"""One router for each part of the API. `web/app.py` lists them."""
