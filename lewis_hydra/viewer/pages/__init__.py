"""The pages. Each has a function `page(address, watched)`, and is listed in `app.PAGES`."""
