"""The console is the web site from which the owner watches the doors and manages the members.

`app.py` puts it together, `pages/` holds the handlers, and `routing.py` checks each request before a handler sees it.
"""
