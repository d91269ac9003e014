"""Many doors: one gate leads, and the others follow it through a broker that neither trusts."""
