"""Each module here handles one section of the console, and lists its URLs in `ROUTES`.

A handler only parses the request and shows the result. The library does the work.
"""
