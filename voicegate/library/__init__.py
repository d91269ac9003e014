"""Joins the settings, the store and the models. Everything that decides goes through here."""
