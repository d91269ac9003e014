"""This tries the bridge and the blueprints in a real Home Assistant, with a real gate and broker on loopback.

    python -m scripts.try_home_assistant PYTHON

`PYTHON` belongs to an environment of its own that has Home Assistant, which installs what else it needs there. The
script also needs the test extra, mosquitto and the speech folder.
"""
