"""The library: `Gate`, its sessions and enrolment. It joins the settings, the store and the models to the core.

Everything that decides goes through a `Session`, so what is measured is what guards the door.
"""
