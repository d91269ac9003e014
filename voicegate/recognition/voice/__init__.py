"""Who is speaking: speaker models, the voiceprints that they make, and calibrated scores against them.

`model.py` says what a speaker model must offer, and `mfcc/` and `neural/` are the two kinds. `bundles/` holds all that
was fitted for each shipped model. `roster.py` scores speech against a door's members.
"""
