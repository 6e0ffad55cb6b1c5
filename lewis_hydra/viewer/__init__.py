"""Show a store in a browser, with Dash. It only reads, and it computes no number of its own.

A page is a function from an `Address` and the store to components. `app.py` calls it again when
either has changed, and Dash updates the browser's page in place.
"""
